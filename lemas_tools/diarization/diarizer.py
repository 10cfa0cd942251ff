"""Find who speaks when, in audio of any length: only one embedding per window stays in memory."""

from collections.abc import Callable, Iterable

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.spans import TimeSpans, cut_spans
from lemas_tools.diarization.clustering import (
    Clusters,
    EmbeddedWindows,
    Labels,
    cluster_windows,
    compute_squared_distances,
    merge_clusters,
)
from lemas_tools.diarization.defects import DefectEvidence, compute_features
from lemas_tools.diarization.regions import Windows, plan_windows
from lemas_tools.diarization.turns import Turn, merge_turns
from lemas_tools.diarization.variants import (
    EXEMPLAR_COUNT,
    Speakers,
    VariantBank,
    decode_speakers,
    select_speakers,
)
from lemas_tools.errors import UsageError
from lemas_tools.models.speaker.encoder import WINDOW_SECONDS, SpeakerEncoder, normalize_window

AudioSource = Callable[[], Iterable[Samples]]
"""Starts a new pass over mono audio at 16 kHz."""

_HOP_SECONDS = 0.6


def find_turns(
    source: AudioSource,
    regions: TimeSpans,
    encoder: SpeakerEncoder,
    speaker_count: int | None = None,
    expects_one_speaker: bool = False,
) -> list[Turn]:
    """Return the turns in the speech `regions`, with speakers S1, S2... in order of appearance.

    `expects_one_speaker` first tests that on disjoint windows, at less than half the cost.
    """
    for hop_seconds in (WINDOW_SECONDS, _HOP_SECONDS) if expects_one_speaker else (_HOP_SECONDS,):
        windows = plan_windows(regions, hop_seconds)
        if speaker_count == 1 or len(windows.spans) < 2:
            break
        embeddings = encoder.embed_windows(cut_spans(source(), windows.spans))
        embedded = EmbeddedWindows(windows, embeddings, encoder.window_variance)
        labels = cluster_windows(embedded, speaker_count or 1)
        if not labels.any():
            break
    else:
        states = _decode_clusters(source, embedded, labels, encoder, speaker_count)
        return _create_turns(windows, regions, states)
    return merge_turns(Turn("S1", start, end) for start, end in regions.tolist())


def check_speaker_count(speakers: object) -> None:
    if speakers is not None and not (isinstance(speakers, int) and speakers >= 1):
        raise UsageError(f"speakers is {speakers!r}, expected an integer of 1 or more")


def _decode_clusters(
    source: AudioSource,
    embedded: EmbeddedWindows,
    labels: Labels,
    encoder: SpeakerEncoder,
    speaker_count: int | None,
) -> list[Speakers]:
    """Return the active speakers of each window, after removing the clusters that are not speakers."""
    clusters = embedded.merge_by_label(labels)
    exemplar_indices = _select_exemplars(embedded, labels, clusters)
    needed_indices, exemplars = set(exemplar_indices.flat), {}
    features = []
    for index, window in enumerate(map(normalize_window, cut_spans(source(), embedded.windows.spans))):
        features.append(compute_features(window))
        if index in needed_indices:
            exemplars[index] = window
    bank = VariantBank(
        [[exemplars[index] for index in row] for row in exemplar_indices], encoder.embed_windows
    )
    evidence = DefectEvidence(features)
    speakers = select_speakers(embedded, labels, bank, evidence, speaker_count or 1)
    states = decode_speakers(embedded, clusters, speakers, bank, evidence)
    if not speaker_count:
        return states
    groups = merge_clusters(clusters[np.array(speakers)], embedded.variance, np.inf, speaker_count)
    group_of_speaker = dict(zip(speakers, groups.tolist(), strict=True))
    # Decoding can leave a group without windows. Its clusters then keep theirs, to reach `speaker_count`.
    decoded_groups = {group_of_speaker[speaker] for state in states for speaker in state}
    missing_speakers = {speaker for speaker, group in group_of_speaker.items() if group not in decoded_groups}
    for index in np.flatnonzero(np.isin(labels, list(missing_speakers))).tolist():
        states[index] = (int(labels[index]),)
    return [tuple(dict.fromkeys(map(group_of_speaker.__getitem__, state))) for state in states]


def _select_exemplars(embedded: EmbeddedWindows, labels: Labels, clusters: Clusters) -> Labels:
    """Return window indices [clusters, EXEMPLAR_COUNT], spread in time and without outliers."""
    distances = compute_squared_distances(embedded.embeddings, clusters.centroids)
    indices = []
    for label in range(len(clusters)):
        members = np.flatnonzero(labels == label)
        members = members[distances[members, label] <= np.quantile(distances[members, label], 0.75)]
        indices.append(members[np.linspace(0, len(members) - 1, EXEMPLAR_COUNT).round().astype(int)])
    return np.array(indices)


def _create_turns(windows: Windows, regions: TimeSpans, states: list[Speakers]) -> list[Turn]:
    """Each window decides the part of its region that is nearer to its center than to any other."""
    centers = windows.spans.mean(1)
    starts, ends = regions[windows.region_indices].T
    has_successor = np.flatnonzero(np.diff(windows.region_indices) == 0)
    ends[has_successor] = starts[has_successor + 1] = (
        centers[has_successor] + centers[has_successor + 1]
    ) / 2
    names: dict[int, str] = {}
    return merge_turns(
        Turn(names.setdefault(speaker, f"S{len(names) + 1}"), start, end)
        for state, start, end in zip(states, starts.tolist(), ends.tolist(), strict=True)
        for speaker in state
    )
