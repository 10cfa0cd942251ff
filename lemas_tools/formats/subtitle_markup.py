"""Remove the markup that players hide from subtitle text, and escape text that resembles it."""

import html
import re

from lemas_tools.formats.utterance import normalize_whitespace

WORD_JOINER = "\u2060"  # invisible; SubRip has no escapes, so this is what keeps text from being markup

_ELEMENTS = "[abcipsuv]|big|br|center|del|div|em|font|ins|lang|r[bpt]|ruby|small|span|strike|strong|su[bp]"
_HIDDEN = (
    rf"<r[pt]>[^<]*|</?(?:{_ELEMENTS})(?:[.\s/][^<>]*)?>|<\d+:[\d:.]+>"  # HTML and WebVTT
    r"|\{\\[^{}]*\}|\{[cfhopsy]:[^{}]*\}|\{/?[bisu]\}"  # SubStation Alpha and MicroDVD
)
_HIDDEN_MARKUP = re.compile(_HIDDEN, re.IGNORECASE)
_LINE_BREAK = re.compile(r"(?i:<br\s*/?>)|\\[nN]")
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z]\w{1,30});")
_ANY_MARKUP = re.compile(rf"(?=(?i:{_HIDDEN})|\\[hnN]|{_ENTITY.pattern}).")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]+)>")


def extract_lines(text: str, is_vtt: bool) -> list[str]:
    """Return the non-empty lines of `text` as displayed, without markup."""
    if "<" in text or "{" in text or "\\" in text:
        text = _HIDDEN_MARKUP.sub("", _LINE_BREAK.sub("\n", text)).replace("\\h", " ")
    lines = (
        normalize_whitespace(_decode_entities(line, is_vtt).replace(WORD_JOINER, ""))
        for line in text.split("\n")
    )
    return [line for line in lines if line]


def extract_speaker(text: str, is_vtt: bool) -> str:
    """Return the names in the `<v>` tags of `text`, separated by commas."""
    return ", ".join(
        dict.fromkeys(normalize_whitespace(_decode_entities(voice, is_vtt)) for voice in _VOICE.findall(text))
    )


def escape_vtt(text: str) -> str:
    return _ANY_MARKUP.sub(
        lambda match: match[0] if match[0] == "&" else f"&#{ord(match[0])};", html.escape(text, quote=False)
    )


def escape_srt(text: str) -> str:
    return _ANY_MARKUP.sub(rf"\g<0>{WORD_JOINER}", text)


def _decode_entities(text: str, is_vtt: bool) -> str:
    """In SubRip a bare `&` is text, so only complete entities are decoded."""
    if "&" not in text:
        return text
    return html.unescape(text) if is_vtt else _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
