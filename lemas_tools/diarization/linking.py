"""Give one person one speaker ID across recordings."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.spans import cut_spans
from lemas_tools.diarization.clustering import MAX_SEPARATION, Clusters, EmbeddedWindows
from lemas_tools.diarization.regions import Windows, plan_windows
from lemas_tools.diarization.turns import Turn, compute_intervals
from lemas_tools.models.speaker.encoder import WINDOW_SECONDS, SpeakerEncoder

_MAX_WINDOWS_PER_SPEAKER = 24
_MIN_INTERVAL_SECONDS = 0.3


class SpeakerProfiles(NamedTuple):
    """The voices of one recording."""

    speakers: list[str]
    clusters: Clusters
    variance: float


def compute_profiles(
    blocks: Iterable[Samples], duration: float, turns: Sequence[Turn], encoder: SpeakerEncoder
) -> SpeakerProfiles | None:
    """Embed a sample of each speaker's speech outside overlaps. Return None if there is no such speech."""
    intervals = [
        Turn(speakers[0], start, min(end, duration))
        for speakers, start, end in compute_intervals(turns)
        if len(speakers) == 1 and min(end, duration) - start >= _MIN_INTERVAL_SECONDS
    ]
    if not intervals:
        return None
    spans, interval_indices = plan_windows(np.array([turn[1:] for turn in intervals]), WINDOW_SECONDS)
    speakers, interval_labels = np.unique([turn.speaker for turn in intervals], return_inverse=True)
    labels, is_selected = interval_labels[interval_indices], np.zeros(len(spans), bool)
    for label in range(len(speakers)):
        members = np.flatnonzero(labels == label)
        is_selected[members[np.linspace(0, len(members) - 1, _MAX_WINDOWS_PER_SPEAKER).astype(int)]] = True
    windows = Windows(spans[is_selected], np.unique(interval_indices[is_selected], return_inverse=True)[1])
    embeddings = encoder.embed_windows(cut_spans(blocks, windows.spans))
    embedded = EmbeddedWindows(windows, embeddings, encoder.window_variance)
    return SpeakerProfiles(speakers.tolist(), embedded.merge_by_label(labels[is_selected]), embedded.variance)


class SpeakerLinker:
    """Sees recordings in order. A person keeps the ID from the first recording in which they speak."""

    def __init__(self) -> None:
        self._index_by_speaker: dict[str, int] = {}
        self._known: Clusters | None = None

    def link(self, profiles: SpeakerProfiles) -> dict[str, str]:
        """Return the ID of each speaker. No two speakers of one recording get the same ID."""
        ids = {speaker: speaker for speaker in profiles.speakers}
        if self._known:
            known_speakers = list(self._index_by_speaker)
            separations = profiles.clusters.compute_separation(self._known, profiles.variance)
            for row, speaker in enumerate(profiles.speakers):
                if (column := self._index_by_speaker.get(speaker)) is not None:  # already linked
                    separations[row] = separations[:, column] = MAX_SEPARATION
            rows, columns = linear_sum_assignment(separations.clip(max=MAX_SEPARATION))
            for row, column in zip(rows, columns, strict=True):
                if separations[row, column] < MAX_SEPARATION:
                    ids[profiles.speakers[row]] = known_speakers[column]
        self.add(profiles._replace(speakers=list(ids.values())))
        return ids

    def add(self, profiles: SpeakerProfiles) -> None:
        """Accumulate profiles whose speakers already have their final IDs."""
        indices = [
            self._index_by_speaker.setdefault(name, len(self._index_by_speaker)) for name in profiles.speakers
        ]
        known = self._known or profiles.clusters[:0]
        new_count = len(self._index_by_speaker) - len(known)
        self._known = Clusters(
            np.pad(known.sums, ((0, new_count), (0, 0))), np.pad(known.weights, (0, new_count))
        )
        self._known.sums[indices] += profiles.clusters.sums
        self._known.weights[indices] += profiles.clusters.weights
