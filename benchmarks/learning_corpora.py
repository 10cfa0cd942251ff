"""Training data for `learning.py`: a subset of read speech, a stand-in codec, and guide vocals."""

import json
import subprocess
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks.common import LEMAS, load_records
from lemas_tools.audio.read import Audio, stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.write import write_audio
from lemas_tools.models.encodec.loader import load_encodec
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.notes import Note
from lemas_tools.records.read import read_records
from lemas_tools.singing.guide import GuideSinger
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE

BUILD_DIRECTORY = Path(__file__).parents[1] / "build" / "learning"
SYLLABLES = ("la", "ma", "no", "lee", "doo", "say")
PITCH_RANGES = {"low": (42, 64), "high": (56, 78)}
"""The minimum and maximum MIDI pitch of each voice."""

_TRAINING_SENTENCE_COUNT, _TEST_SENTENCE_COUNT = 600, 20
_BAND_COUNT, _KERNEL_SIZE, _CODE_COUNT, _CODEBOOK_COUNT = 16, 129, 256, 4
_GAINS = (30, 300, 3000, 30_000)
_SONG_COUNT, _SONG_SECONDS = 24, 58
_CONSONANT_SECONDS = 0.06


def run_lemas(*arguments, stdin=()):
    """Run a `lemas` command on the records in `stdin`, and return the records that it prints."""
    text = "".join(json.dumps(record) + "\n" for record in stdin)
    result = subprocess.run(
        [*LEMAS, *map(str, arguments)], input=text, stdout=subprocess.PIPE, text=True, check=True
    )
    return [json.loads(line) for line in result.stdout.splitlines()]


def read_waveform(record, sample_rate):
    return torch.from_numpy(np.concatenate(list(stream_mono(record["audio"], sample_rate))))


def prepare_speech_corpus():
    """Return aligned training and test records, split by sentence because both voices read each one."""
    filtered_manifest = BUILD_DIRECTORY / "speech.jsonl"
    sentences = sorted({record["id"][-5:] for record in load_records("train")})
    training, test = (
        set(sentences[:_TRAINING_SENTENCE_COUNT]),
        set(sentences[_TRAINING_SENTENCE_COUNT:][:_TEST_SENTENCE_COUNT]),
    )
    if not filtered_manifest.exists():
        selected_records = [
            record for record in load_records("train") if record["id"][-5:] in training | test
        ]
        run_lemas(
            "filter",
            "-o",
            filtered_manifest,
            stdin=run_lemas("align", "--tier", "light", stdin=selected_records),
        )
    return [
        [record for record in read_records(filtered_manifest) if record["id"][-5:] in part]
        for part in (training, test)
    ]


def fit_stand_in_codec(training):
    """Write an EnCodec with a filter bank encoder and k-means codebooks. It decodes to noise."""
    if (file := BUILD_DIRECTORY / "encodec.th").exists():
        return file
    torch.manual_seed(0)
    time = (torch.arange(_KERNEL_SIZE) - _KERNEL_SIZE // 2) / SPEECH_SAMPLE_RATE
    edges = 700 * (torch.linspace(0.1, 2.45, _BAND_COUNT + 1).exp() - 1)[:, None]
    filters = (2 * edges / SPEECH_SAMPLE_RATE * torch.sinc(2 * edges * time)).diff(dim=0) * torch.hann_window(
        _KERNEL_SIZE, False
    )
    window, identity = torch.hann_window(640) / 320, torch.eye(_BAND_COUNT)
    # ELU rectifies each band. The sum of its saturations at gains a decade apart approximates a logarithm.
    weights = {
        "encoder.model.0.conv.conv": 1e5 * filters[:, None],
        "encoder.model.2.conv.conv": torch.cat(
            [-1e-5 * gain * identity[:, :, None] * window for gain in _GAINS]
        ),
        "encoder.model.4.conv.conv": identity.repeat(1, len(_GAINS))[:, :, None],
        "decoder.model.0.conv.conv": 0.1 * torch.randn(_BAND_COUNT, _BAND_COUNT, 1),
        "decoder.model.2.convtr.convtr": 0.1 * torch.randn(_BAND_COUNT, _BAND_COUNT, 640),
        "decoder.model.4.conv.conv": 0.1 * torch.randn(1, _BAND_COUNT, 1),
    }
    tensors = {}
    for name, weight in weights.items():
        norm = weight.norm(dim=(1, 2), keepdim=True)
        tensors |= {
            f"{name}.weight_v": weight,
            f"{name}.weight_g": norm,
            f"{name}.bias": torch.zeros(len(weight)),
        }
    names = [f"quantizer.vq.layers.{codebook}._codebook.embed" for codebook in range(_CODEBOOK_COUNT)]
    _save_codec(
        unfitted_path := BUILD_DIRECTORY / "unfitted.th",
        tensors | dict.fromkeys(names, torch.zeros(1, _BAND_COUNT)),
    )
    encoder, waveforms = (
        load_encodec(unfitted_path, "cpu").encoder,
        (read_waveform(record, SPEECH_SAMPLE_RATE) for record in training[::10]),
    )
    residual = torch.cat(
        [encoder((waveform / waveform.abs().max())[None, None])[0].T for waveform in waveforms]
    )
    for name in names:
        tensors[name], residual = _fit_k_means(residual)
    return _save_codec(file, tensors)


def _fit_k_means(points):
    centroids = points[torch.randperm(len(points))[:_CODE_COUNT]]
    for _ in range(15):
        nearest = torch.cdist(points, centroids).argmin(1)
        members = functional.one_hot(nearest, _CODE_COUNT).float()
        centroids = (members.T @ points + centroids) / (members.sum(0)[:, None] + 1)
    return centroids, points - centroids[nearest]


def _save_codec(file, tensors):
    seanet = {"ratios": [320], "n_residual_layers": 0, "dilation_base": 2, "lstm": 0, "true_skip": True}
    seanet |= {"causal": False, "pad_mode": "constant", "norm": "weight_norm", "disable_norm_outer_blocks": 0}
    seanet |= {"activation": "ELU", "activation_params": {"alpha": 1}, "encoder": {}}
    seanet["decoder"] = {"trim_right_ratio": 1, "final_activation": None, "final_activation_params": None}
    config = {
        "sample_rate": SPEECH_SAMPLE_RATE,
        "channels": 1,
        "encodec": {"renormalize": False},
        "seanet": seanet,
    }
    torch.save({"xp.cfg": config | {"rvq": {"n_q": _CODEBOOK_COUNT}}, "best_state": {"model": tensors}}, file)
    return file


def prepare_singing_corpus():
    """Return the phrases that `transcribe-notes` finds in random melodies, each sung on one syllable."""
    if not (phrases := BUILD_DIRECTORY / "phrases.jsonl").exists():
        runtime, songs = Runtime.choose("light"), []
        singer = GuideSinger(runtime.fetch("synth", "kokoro"), runtime)
        for index in range(_SONG_COUNT):
            (name, pitch_range), word = (
                list(PITCH_RANGES.items())[index % 2],
                SYLLABLES[index // 2 % len(SYLLABLES)],
            )
            notes, voice = (
                _generate_melody(np.random.default_rng(index), *pitch_range),
                singer.get_stock_voice("en", np.mean(pitch_range)),
            )
            samples = singer.sing(voice, notes, "en", notes[-1].end + 0.3, vowel=word, seed=index)
            write_audio(
                file := BUILD_DIRECTORY / "songs" / f"{index}.flac",
                Audio(samples[:, None], SYNTH_SAMPLE_RATE),
            )
            words = [
                {"word": word, "start": note.start - _CONSONANT_SECONDS, "end": note.end - _CONSONANT_SECONDS}
                for note in notes
            ]
            songs.append(
                {"id": str(index), "audio": str(file), "lang": "en", "speaker": name, "words": words}
            )
        run_lemas(
            "transcribe-notes",
            "--tier",
            "light",
            "--fill-words",
            "-d",
            BUILD_DIRECTORY / "notes",
            "-o",
            phrases,
            stdin=songs,
        )
    return list(read_records(phrases))


def _generate_melody(generator, min_pitch, max_pitch):
    notes, time = [], 0.3
    while time < _SONG_SECONDS - 7:
        pitch = generator.integers(min_pitch, max_pitch + 1)
        for seconds in generator.choice([0.25, 0.35, 0.5, 0.8], generator.integers(6, 9)) * generator.uniform(
            0.85, 1.1
        ):
            pitch = int(np.clip(pitch + generator.integers(-5, 6), min_pitch, max_pitch))
            notes.append(Note(time, time := time + float(seconds), pitch))
        time += generator.uniform(0.9, 1.4)
    return notes
