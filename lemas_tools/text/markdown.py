"""Extract the prose of a Markdown document."""

import html
import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)[ \t]*\n(?![ \t]*\n)(.*\n)*?(\1|\.\.\.)[ \t]*(\n|\Z)")
_HIDDEN_HTML = re.compile(r"<!--.*?-->|<(script|style|pre)\b.*?</\1\s*>|<[^<>]*>", re.DOTALL | re.IGNORECASE)
# Extensions that CommonMark leaves as text: task boxes, alerts, footnote labels and heading IDs.
_EXTENSION_MARKS = re.compile(r"\A\[([ xX]|![A-Z]+)\]\s+|\[\^[^\]\s]+\]:?|\s\{#[\w-]+\}\Z")


def extract_prose(markdown: str) -> str:
    """Return each heading, paragraph, list item and table row as a paragraph of plain text.

    Links give their text. Front matter, code blocks and images are omitted.
    """
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    blocks = _iterate_blocks(parser.parse(_FRONT_MATTER.sub("", markdown)))
    paragraphs = (re.sub(r"[^\S\n]+", " ", _EXTENSION_MARKS.sub("", block)).strip() for block in blocks)
    # What remains of this form is literal, and must not be parsed as `[word](pronunciation)`.
    return "\n\n".join(filter(None, paragraphs)).replace("](", "] (")


def _iterate_blocks(tokens: Sequence[Token]) -> Iterator[str]:
    cells: list[str] | None = None
    for token in tokens:
        if token.type == "tr_open":
            cells = []
        elif token.type == "tr_close":
            yield ", ".join(filter(None, cells or ()))
            cells = None
        elif token.type == "html_block":
            yield " ".join(html.unescape(_HIDDEN_HTML.sub(" ", token.content)).split())
        elif token.type == "inline":
            text = "".join(map(_get_inline_text, token.children or ()))
            if cells is None:
                yield text
            else:
                cells.append(text)


def _get_inline_text(token: Token) -> str:
    if token.type in ("softbreak", "hardbreak") or (
        token.type == "html_inline" and token.content[:3].lower() == "<br"
    ):
        return "\n"
    return token.content if token.type in ("text", "code_inline") else ""
