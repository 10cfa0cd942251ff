"""LJSpeech: `wavs/NAME.wav`, and `metadata.csv` with the lines `NAME|text|normalized text` and no quoting."""

from lemas_tools.formats.clips import ClipOptions
from lemas_tools.formats.dataset import DatasetWriter, require_text
from lemas_tools.formats.splits import SPLIT_TABLE_NAMES, get_split
from lemas_tools.formats.utterance import Utterance, normalize_whitespace
from lemas_tools.records.schema import Record, get_text_field
from lemas_tools.text.spoken import readings
from lemas_tools.text.tokens import join_words, tokenize


class LjSpeechWriter(DatasetWriter):
    """`metadata.csv` lists every clip, and `metadata_SPLIT.csv` those of one split."""

    file_patterns = ("metadata.csv", *SPLIT_TABLE_NAMES.values())
    clip_defaults = ClipOptions("wav", 22050, mono=True, subtype="PCM_16")
    requires_wav = True

    def add(self, utterance: Utterance) -> Record:
        text, split = require_text(utterance), get_split(utterance.record)
        spoken_text = get_text_field(utterance.record, "normalized_text") or _spell_out(text, utterance.lang)
        name = self.claim_name(normalize_whitespace(utterance.id))
        clip = self.write_clip(utterance.record, f"wavs/{name}")
        cells = (normalize_whitespace(cell.replace("|", " ")) for cell in (text, spoken_text))
        line = f"{name}|{'|'.join(cells)}\n".encode()
        for file_name in ["metadata.csv", SPLIT_TABLE_NAMES[split]] if split else ["metadata.csv"]:
            self.get_file(file_name).write(line)
        return clip


def _spell_out(text: str, lang: str | None) -> str:
    """Return `text` with numbers and abbreviations in words, if its language is known."""
    words = [token.text for token in tokenize(text)]
    spoken_words = [candidates[0] for candidates in readings(words, lang)] if lang else words
    return text if spoken_words == words else join_words(spoken_words)
