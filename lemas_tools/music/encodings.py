"""Decode lyrics and subtitles. The encoding is never guessed, since a wrong guess raises no error."""

from collections.abc import Sequence

from lemas_tools.errors import RecordError, UsageError

_COMMON_ENCODINGS = ("gbk", "big5", "shift_jis", "euc-kr", "cp1251", "latin-1")
_PREVIEW_LENGTH = 12


def check_encoding(encoding: str | None) -> None:
    """Raise `UsageError` unless `encoding` is None or names a text codec."""
    try:
        b"lyrics".decode(encoding or "utf-8", errors="replace")
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding: {encoding!r} is unknown; common values are {', '.join(_COMMON_ENCODINGS)}"
        ) from None


def decode_lyrics(chunks: Sequence[bytes], encoding: str | None = None) -> list[str]:
    """Decode `chunks` as UTF-8 or as `encoding`.

    If both succeed, the shorter text is returned: the wrong codec splits multibyte characters.
    """
    candidates = [
        texts for name in (encoding, "utf-8") if name and (texts := _try_decode(chunks, name)) is not None
    ]
    if candidates:
        return min(candidates, key=lambda texts: sum(map(len, texts)))
    suggestions = [
        f"{name} gives {_get_preview(texts)!r}"
        for name in _COMMON_ENCODINGS
        if (texts := _try_decode(chunks, name))
    ]
    attempted = "UTF-8" if not encoding or encoding.startswith("utf-8") else f"UTF-8 or {encoding}"
    raise RecordError(
        "bad_encoding",
        f"has text that is not {attempted}; name its encoding with --encoding: {', '.join(suggestions)}",
    )


def _try_decode(chunks: Sequence[bytes], encoding: str) -> list[str] | None:
    try:
        texts = [chunk.decode(encoding).replace("\ufeff", "").replace("\0", "") for chunk in chunks]
    except UnicodeError:
        return None
    return None if any("\x1b" in text for text in texts) else texts  # ISO 2022 also decodes as ASCII


def _get_preview(texts: list[str]) -> str:
    text = "".join(texts)
    first_non_ascii = next((index for index, character in enumerate(text) if not character.isascii()), 0)
    return text[max(0, first_non_ascii - 3) :][:_PREVIEW_LENGTH]
