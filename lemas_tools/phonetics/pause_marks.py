"""The rule that tells the pause mark `#1` from "number one"."""

import regex

_CONTEXT_LENGTH = 24
_MARK_OR_SENTENCE_END = regex.compile(r"\#[1-4](?![.,]?[0-9])|[.!?\n]")
# Interjections and verbs of waiting: no number sign follows them in prose.
_INTERJECTION = regex.compile(
    r"""(?ix)\b(?: wait|hold\ on|well|hello|hi|hey|yes|okay|ok|oh|um|uh|hmm|please|sorry
      | warte|warten\ sie|hallo|ja|nein | attends|attendez|bonjour|oui | espera|espere|hola|sí | olá
      | aspetta|aspetti|ciao | подожди|подождите|привет | tunggu|halo | chờ\ đã|khoan\ đã )\ \Z"""
)
_ADJACENT_MARKUP_BEFORE = regex.compile(r"(?:\#[1-4]|[0-9]\ ?m?s\])\ ?\Z")
_ADJACENT_MARKUP_AFTER = regex.compile(r"\ ?(?:\#[1-4]|\[[0-9.])")
_NUMBER_CUE = regex.compile(
    r"""(?ix)(?: \#[0-9]+, | 排名|排行|位列|名列|编号|榜单?
      | \b(?:am|is|are|was|were|be|the|a|my|our|your|at|to|ranks?|ranked) | ['’](?:m|re|s) )\ ?\Z"""
)
_HAN_NEIGHBOUR = regex.compile(r"[\p{Han}，。！？；：]\ ?\Z")
_ATTACHED = regex.compile(r"[\p{L}\p{M}\p{N},.;:!?…]\Z")
_CLAUSE_END = regex.compile(r"""[,;.!?…—]["”]?\s+\Z""")
_SUBJECT_PRONOUN = regex.compile(r"(?i)\ (?:i|we|you|he|she|it|they|ich|wir|je|j|nous|yo|io|eu|я|мы)\b")
# After these words the sign is the subject or a predicate: `Of these, #1 is best`.
_PREDICATE = regex.compile(
    r"(?i)['’\-]|\ (?:is|was|has|in|on|of|for|among|ist|war|est|es|en|è|é|em|в|\p{Ll}+(?:ed|ing|seller))\b"
)


def find_pause_marks(text: str) -> set[int]:
    """Return the offset of each `#1` to `#4` that stands where a number sign cannot."""
    offsets: set[int] = set()
    has_mark = False  # the current sentence has a pause mark, so it is likely to have more
    for match in _MARK_OR_SENTENCE_END.finditer(text):
        start, end = match.span()
        before, after = text[max(start - _CONTEXT_LENGTH, 0) : start], text[end : end + _CONTEXT_LENGTH]
        if text[start] != "#":
            has_mark = False
        elif not _NUMBER_CUE.search(before) and (has_mark or _is_outside_prose(before, after)):
            offsets.add(start)
            has_mark = True
    return offsets


def _is_outside_prose(before: str, after: str) -> bool:
    if not before.strip():
        return bool(_SUBJECT_PRONOUN.match(after) or _ADJACENT_MARKUP_AFTER.match(after) or _is_han(after))
    return bool(
        _ATTACHED.search(before)
        or _HAN_NEIGHBOUR.search(before)
        or _INTERJECTION.search(before)
        or _ADJACENT_MARKUP_BEFORE.search(before)
        or _ADJACENT_MARKUP_AFTER.match(after)
        or (_CLAUSE_END.search(before) and not _PREDICATE.match(after))
    )


def _is_han(text: str) -> bool:
    return regex.match(r"\p{Han}", text) is not None
