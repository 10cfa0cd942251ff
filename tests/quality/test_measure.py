from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import onnxruntime
import pytest

from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.write import write_audio
from lemas_tools.models.dnsmos.loader import DnsmosModel, _iterate_window_groups
from lemas_tools.models.runtime import Runtime
from lemas_tools.stages.filter import Filter
from lemas_tools.stages.measure import Measure
from lemas_tools.stages.separate import Separate
from tests.conftest import load_or_skip
from tests.quality.samples import SAMPLE_RATE, synthesize_music, synthesize_speech


def write_clip(path, samples):
    write_audio(path, Audio(np.float32(samples)[:, None], SAMPLE_RATE))
    return {"id": path.stem, "audio": str(path)}


def test_filter_names_each_defect_that_measure_finds(tmp_path):
    # espeak-ng's samples depend on what the process has said before.
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        speech = pool.submit(synthesize_speech).result()
        other = pool.submit(
            synthesize_speech, "Nobody knew why all of the lights were gone now.", 1.45
        ).result()
    clips = {
        "clean": speech,
        "music": speech + 0.4 * synthesize_music(len(speech)),
        "overlap": speech + np.resize(other, len(speech)),
        "second_voice": np.concatenate([speech, other]),
        "loudness": speech / 50,
    }
    records = [write_clip(tmp_path / f"{name}.wav", samples) for name, samples in clips.items()]
    stage, dropped = load_or_skip(Measure, tier="light"), []
    [kept] = Filter(rejects=dropped.extend)(stage([*records, {"id": "error", "audio": "missing.wav"}]))
    assert [record["rejected"]["rule"] for record in dropped] == [*list(clips)[1:], "error"]
    assert kept["duration"] == pytest.approx(len(speech) / SAMPLE_RATE) and kept["models"]["dnsmos"]
    assert dropped[3]["quality"]["dnsmos"] == pytest.approx(kept["quality"]["dnsmos"], abs=0.25)


def test_dnsmos_equals_the_makers_graph_on_their_windows():
    model = load_or_skip(DnsmosModel, Runtime.choose("light", "cpu"))
    samples = np.resize(synthesize_speech(), 90_000)  # doubled to 11.25 s, which has two windows
    windows = np.stack([np.tile(samples, 2)[start:][:144_160] for start in (0, SAMPLE_RATE)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    [raw] = onnxruntime.InferenceSession(model.files.get_weights_path(), options).run(
        None, {"input_1": windows}
    )
    polynomials = [
        (-0.08397278, 1.22083953, 0.0052439),
        (-0.13166888, 1.60915514, -0.39604546),
        (-0.06766283, 1.11546468, 0.04602535),
    ]
    expected = [np.polyval(*pair).mean() for pair in zip(polynomials, raw.T, strict=True)]
    assert model.score(samples) == pytest.approx(expected, abs=1e-4)


def test_dnsmos_skips_the_windows_that_the_makers_code_skips():
    groups = _iterate_window_groups(np.arange(40 * SAMPLE_RATE))
    starts = [span[160 * frame] // SAMPLE_RATE for span, frames in groups for frame in frames]
    assert starts == [*range(7), *range(24, 31)]


def test_if_music_separates_only_where_there_is_music(tmp_path):
    speech = np.resize(synthesize_speech(), 10 * SAMPLE_RATE)
    music = np.pad(synthesize_music(3 * SAMPLE_RATE), (4 * SAMPLE_RATE, 3 * SAMPLE_RATE))
    records = [
        write_clip(tmp_path / "plain.wav", speech),
        write_clip(tmp_path / "jingle.wav", speech + music),
    ]
    plain, jingle = Separate(tmp_path / "stems", if_music=True, tier="light")(records)
    assert plain == records[0] and not list(tmp_path.glob("stems/plain*"))
    mixture, vocals, accompaniment = (
        read_audio(jingle[field]).samples[:, 0] for field in ("mixture", "audio", "accompaniment")
    )
    assert np.array_equal(vocals + accompaniment, mixture)
    assert not accompaniment[:SAMPLE_RATE].any() and not accompaniment[-SAMPLE_RATE // 2 :].any()
    assert np.std(vocals - speech) < 0.6 * np.std(music)
