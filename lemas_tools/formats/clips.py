"""Cut a record's span into a separate file. By default it keeps the source's rate, channels and bit depth."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.downmix import mix_blocks_to_mono
from lemas_tools.audio.loudness import MAX_PEAK, MIN_LUFS, compute_loudness_gain
from lemas_tools.audio.read import read_audio_info, resample_blocks, stream_audio
from lemas_tools.audio.tags import derive_comment
from lemas_tools.audio.time_conversion import to_seconds
from lemas_tools.audio.write import get_writable_suffix, open_audio_writer
from lemas_tools.errors import UsageError
from lemas_tools.files import provenance
from lemas_tools.files.overwrite import OutputGuard
from lemas_tools.records.origin import get_origin
from lemas_tools.records.paths import list_paths
from lemas_tools.records.schema import Record, get_audio_span, get_text_field, remove_offset

STEM_FIELDS = ("mixture", "accompaniment", "vocals")

_SAMPLE_RATES = range(4000, 384_001)


@dataclass(frozen=True)
class ClipOptions:
    """An unset field takes the default of the format, or else keeps the property of the source."""

    audio_format: str | None = None
    sample_rate: int | None = None
    mono: bool = False
    loudness: float | None = None
    """The target, in LUFS."""

    subtype: str | None = None

    def __post_init__(self) -> None:
        get_writable_suffix(f"NAME{self.suffix}")
        if self.sample_rate is not None and self.sample_rate not in _SAMPLE_RATES:
            raise UsageError(
                f"--sample-rate takes {_SAMPLE_RATES[0]} to {_SAMPLE_RATES[-1]} Hz, not {self.sample_rate}"
            )
        if self.loudness is not None and not MIN_LUFS < self.loudness < 0:
            raise UsageError(
                f"--loudness takes LUFS between {MIN_LUFS:g} and 0, such as -23, not {self.loudness:g}"
            )

    @property
    def suffix(self) -> str:
        return f".{(self.audio_format or 'wav').lower()}"

    def with_defaults(self, defaults: "ClipOptions") -> "ClipOptions":
        return replace(defaults, **{name: value for name, value in vars(self).items() if value})

    def update_quality(self, record: Record) -> Record:
        """Return `record` without a `loudness` that the conversion changes, and with `bandwidth` capped."""
        if not isinstance(quality := record.get("quality"), dict):
            return record
        if self.loudness is not None or (
            self.mono and read_audio_info(get_audio_span(record)[0]).channel_count > 1
        ):
            quality = {name: value for name, value in quality.items() if name != "loudness"}
        if self.sample_rate and isinstance(bandwidth := quality.get("bandwidth"), int | float):
            quality = quality | {"bandwidth": min(bandwidth, self.sample_rate // 2)}
        return record | {"quality": quality}


@dataclass(frozen=True)
class ClipWriter:
    """Writes clips under the overwrite policy, in constant memory."""

    options: ClipOptions
    force: bool = False

    is_dataset: bool = False
    """A data set has no stems, and is replaced as a whole: any span of a recording may replace another."""

    def write(self, record: Record, stem: Path) -> Record:
        """Return `record` with the paths of its clips. Times in a record are relative, so unchanged."""
        fields = ["audio"]
        if self.is_dataset:
            record = {name: value for name, value in record.items() if name not in STEM_FIELDS}
        else:
            fields += (field for field in STEM_FIELDS if get_text_field(record, field))
        paths = {
            field: Path(f"{stem}{'' if field == 'audio' else f'.{field}'}{self.options.suffix}")
            for field in fields
        }
        origin = self._get_origin(record, fields)
        if not self.force and all(_is_current(path, origin) for path in paths.values()):
            duration = read_audio_info(paths["audio"]).duration
        else:
            guard = OutputGuard(origin, force=self.force)
            for path in paths.values():
                guard.reserve(path, list_paths(record), may_be_identical=Path.is_file)
            with guard.activate():
                duration = write_clips(record, paths, self.options)
        if "offset" in record and not self.is_dataset:
            record = record | {"source_audio": record.get("source_audio") or record["audio"]}
        return remove_offset(record) | {name: str(paths[name]) for name in fields} | {"duration": duration}

    def _get_origin(self, record: Record, fields: list[str]) -> provenance.OutputOrigin:
        """The content covers all that determines the samples, so a clip with that content is current."""
        span = get_audio_span(record)[1:]
        origin = get_origin("export", record | {"offset": 0} if self.is_dataset else record)
        versions = [_get_modification_time(record[field]) for field in fields]
        return replace(origin, content=[origin.content, span, versions, astuple(self.options)])


def write_clips(record: Record, paths: dict[str, Path], options: ClipOptions) -> float:
    """Write the span of each field in `paths`, with one gain for all. Return the seconds of `audio`."""
    spans = {field: _ConvertedSpan(record, field, options) for field in paths}
    gain = 1.0
    if options.loudness is not None:
        gain = compute_loudness_gain(spans["audio"], spans["audio"].sample_rate, options.loudness)
        stem_blocks = (block for field in spans.keys() - {"audio"} for block in spans[field] if len(block))
        if stem_peak := max((float(abs(block).max()) for block in stem_blocks), default=0):
            gain = min(gain, MAX_PEAK / stem_peak)
    return {field: span.write(paths[field], gain) for field, span in spans.items()}["audio"]


class _ConvertedSpan:
    """The record's span of one file, as [frames, channels] blocks after downmixing and resampling."""

    def __init__(self, record: Record, field: str, options: ClipOptions) -> None:
        _, self._offset, self._duration = get_audio_span(record)
        self._source = record[field]
        self._info = read_audio_info(self._source)
        self._subtype = options.subtype or self._info.subtype
        self._channel_count = 1 if options.mono else self._info.channel_count
        self.sample_rate = options.sample_rate or self._info.sample_rate

    def __iter__(self) -> Iterator[Samples]:
        blocks = stream_audio(self._source, self._offset, self._duration)
        if self._channel_count < self._info.channel_count:
            blocks = (block[:, None] for block in mix_blocks_to_mono(blocks))
        return resample_blocks(blocks, self._info.sample_rate, self.sample_rate, self._channel_count)

    def write(self, path: Path, gain: float) -> float:
        """Return the seconds written."""
        frame_count, comment = 0, derive_comment(self._source)
        with open_audio_writer(path, self.sample_rate, self._channel_count, self._subtype, comment) as write:
            for block in self:
                write(block * gain)
                frame_count += len(block)
        return to_seconds(frame_count, self.sample_rate)


def _is_current(path: Path, origin: provenance.OutputOrigin) -> bool:
    """True if `path` was written from the same content as `origin`, and is unmodified."""
    if not path.is_file() or not (entry := provenance.read_entry(target := path.resolve())):
        return False
    expected = origin.create_entry(target.parent)
    return entry.source_content == expected.source_content and entry.digest == provenance.hash_file(target)


def _get_modification_time(path: str) -> int | None:
    try:
        return Path(path).stat().st_mtime_ns
    except (OSError, ValueError):
        return None  # reading the file reports the cause
