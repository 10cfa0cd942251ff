"""ASS karaoke subtitles. On import, each line becomes a record, as in LRC."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.inputs import InputFile, ReadOptions
from lemas_tools.formats.lrc import create_line_records
from lemas_tools.formats.lyric_lines import build_lyric_lines
from lemas_tools.formats.song_utterance import SongUtterance, collect_song_notes
from lemas_tools.music.ass import KaraokeLine, format_ass, parse_ass
from lemas_tools.music.lrc import LrcWord
from lemas_tools.music.notes import Note, split_into_words
from lemas_tools.music.score_text import spell_syllables
from lemas_tools.records.schema import Record
from lemas_tools.text.tokens import join_words


def read_ass_files(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source in inputs:
        try:
            lines = parse_ass(source.read_text(options.encoding))
        except RecordError as error:
            raise UsageError(f"{source.name}: {error}") from None
        yield from create_line_records(lines, source, options)


def encode_ass(utterances: Sequence[SongUtterance]) -> bytes:
    sung_words, lines = split_into_words(collect_song_notes(utterances)), []
    for line in build_lyric_lines(utterances):
        syllables: list[LrcWord] = []
        for word in line.words or [LrcWord(line.start, line.end, line.text)]:
            if syllables and join_words([syllables[-1].text, word.text]) != syllables[-1].text + word.text:
                syllables[-1] = syllables[-1]._replace(text=f"{syllables[-1].text} ")
            syllables += _split_word(word, sung_words)
        lines.append(KaraokeLine(line.start, line.end or line.start, syllables))
    return format_ass(lines).encode()


def _split_word(word: LrcWord, sung_words: list[list[Note]]) -> list[LrcWord]:
    """Return the syllables of `word` if its notes mark them, or else the whole word."""
    index = bisect_left(sung_words, word.start - 1e-4, key=lambda notes: notes[0].start)
    notes = sung_words[index] if index < len(sung_words) else []
    if not notes or notes[0].lyric != word.text or notes[-1].start >= (word.end or 0):
        return [word]
    written = [
        (note.start, syllable.text)
        for note, syllable in zip(notes, spell_syllables(notes), strict=True)
        if syllable.text
    ]
    cuts = [start for start, _ in written[1:]]
    return list(map(LrcWord, [word.start, *cuts], [*cuts, word.end], (text for _, text in written)))
