"""Fit the phone model of `align --phones` on Kokoro's speech of shuffled words. Takes four minutes.

Kokoro's own phone times are too coarse, so training starts from evenly spaced phones and realigns them.
"""

from itertools import groupby, pairwise

import numpy as np
import soxr
from safetensors.numpy import save_file
from scipy.signal import fftconvolve

from lemas_tools.alignment.phone_model import (
    PAUSE,
    STATES_PER_CLASS,
    WEIGHTS_PATH,
    PhoneGraph,
    compute_features,
)
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.runtime import Runtime
from lemas_tools.phonetics.phone_groups import PHONE_CLASS_BY_SYMBOL, PHONE_CLASS_COUNT
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from scripts.phone_probe import generate_utterances

COLUMNS = np.arange(STATES_PER_CLASS * PHONE_CLASS_COUNT)
MANNERS = ("aeiouyəIWY", "lrɹʁjw", "mnŋɲ", "fvx", "szʃʒʧʤʦ", "pbtdkɡ")
PAUSE_COST = 60
MARGIN_SAMPLES = 800


def add_reverb_and_noise(samples, generator):
    """Milder than for the phone probe, since reverberation delays the boundaries that the model learns."""
    impulse_response = generator.normal(size=3000) * np.exp(-np.arange(3000) / generator.uniform(150, 700))
    samples = samples + fftconvolve(samples, generator.uniform(0, 0.02) * impulse_response)[: len(samples)]
    return samples + generator.normal(size=len(samples)) * samples.std() * 10 ** (
        -generator.uniform(25, 50) / 20
    )


def create_state_tyings():
    """Return, for each iteration, the column whose parameters each column shares: from coarse to fine."""
    by_class = COLUMNS // STATES_PER_CLASS * STATES_PER_CLASS
    by_manner = by_class.copy()
    for symbols in MANNERS:
        classes = [PHONE_CLASS_BY_SYMBOL[symbol] for symbol in symbols]
        by_manner[np.isin(COLUMNS // STATES_PER_CLASS, classes)] = STATES_PER_CLASS * classes[0]
    return 3 * [by_manner] + 3 * [by_class] + 4 * [COLUMNS]


def assign_states_evenly(features, graph):
    first, last = np.flatnonzero(features[:, 0] > -1.5)[[0, -1]]
    columns, labels = graph.columns[graph.phone_indices != PAUSE], np.zeros(len(features), int)
    labels[first:last] = columns[np.arange(last - first) * len(columns) // (last - first)]
    return labels


def realign_states(features, graph, weights, tying):
    scores = (features @ weights["weight"] + weights["bias"])[:, tying[graph.columns]]
    states = graph.find_best_states(scores, PAUSE_COST)
    labels = graph.columns[states]
    if tying is not COLUMNS:  # tied states cannot divide a phone, so it is divided evenly
        classes = labels // STATES_PER_CLASS
        for start, stop in pairwise(np.flatnonzero(np.diff(classes, prepend=-1, append=-1))):
            parts = np.arange(stop - start) * STATES_PER_CLASS // (stop - start)
            labels[start:stop] = classes[start] and STATES_PER_CLASS * classes[start] + parts
    return labels


def fit_discriminant(features, labels):
    """Return the log-likelihood of Gaussians that share one covariance, which is linear in the features."""
    sums = np.zeros((len(COLUMNS), features.shape[1]))
    np.add.at(sums, labels, features)
    means = sums / (np.bincount(labels, minlength=len(COLUMNS))[:, None] + 3)
    weight = np.linalg.solve(np.cov((features - means[labels])[labels > 0].T), means.T)
    bias = -0.5 * (means * weight.T).sum(1)
    return {"weight": np.ascontiguousarray(weight, np.float32), "bias": bias.astype(np.float32)}


def fit_model(utterances):
    """`utterances` holds 16 kHz samples, and the phones of each word."""
    generator = np.random.default_rng(0)
    examples = [
        (
            compute_features(add_reverb_and_noise(np.pad(samples, MARGIN_SAMPLES), generator)),
            PhoneGraph.from_words(words),
        )
        for samples, words in utterances
    ]
    features = np.concatenate([example[0] for example in examples])
    labels = np.concatenate([assign_states_evenly(*example) for example in examples])
    for tying in create_state_tyings():
        weights = fit_discriminant(features, tying[labels])
        labels = np.concatenate([realign_states(*example, weights, tying) for example in examples])
    return fit_discriminant(features, labels)


if __name__ == "__main__":
    utterances = [
        (
            soxr.resample(samples, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE),
            [[phone.symbol for phone in word] for _, word in groupby(phones, lambda phone: phone.word)],
        )
        for samples, phones in generate_utterances(Runtime.choose("light", "cpu"))
    ]
    save_file(fit_model(utterances), WEIGHTS_PATH)
