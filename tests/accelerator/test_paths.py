"""The CUDA benchmarks and code paths at tiny size, on a simulated CUDA device."""

import gc
import weakref

import pytest
import torch

from benchmarks import accelerator
from benchmarks.accelerator_case import generate_noise
from lemas_tools.kernels.cuda_graphs import _MAX_GRAPH_COUNT, GraphedFunction
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.whisper.decoding import GreedyDecoder, SpecialTokens, WindowRequest
from lemas_tools.models.whisper.recognizer import WhisperRecognizer, load_whisper
from support.standins.editing import write_editor
from support.standins.speech import write_whisper
from tests.accelerator.simulated_cuda import use_simulated_cuda
from tests.conftest import load_or_skip
from tests.editing.codec.support import load_editor
from tests.networks.test_flow import FLOAT32, create_sampler


def check_path(name):
    steps = accelerator.iterate_steps(name, "tiny")
    measurements = next(steps) | next(steps)
    steps.close()
    return accelerator.format_row(name, measurements)[3]


@pytest.fixture
def cuda():
    with use_simulated_cuda():
        yield


@pytest.mark.parametrize("name", accelerator.CASES)
def test_each_path_stays_on_the_device_and_matches_float32(name, cuda):
    assert check_path(name) == "pass"


def test_a_stale_graph_replay_fails_the_check(cuda, monkeypatch):
    monkeypatch.setattr("tests.accelerator.simulated_cuda._SimulatedGraph.replay", lambda _: None)
    assert check_path("dit").startswith("**fail**")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_without_a_gpu_the_table_is_skipped_and_a_worker_reports_failure(capfd):
    assert "needs a CUDA GPU" in accelerator.measure_paths()[1][1]
    assert "failure" in accelerator.run_in_processes(("rmvpe",))["rmvpe"]
    assert "cuda is not available" in capfd.readouterr().err


def test_editing_stays_on_the_device(cuda, tmp_path):
    editor = load_editor(write_editor(tmp_path), Runtime.choose("full", "cuda"))
    symbols = list(editor.vocabulary)[:8]
    assert len(editor.regenerate(generate_noise(16_000), (20, 30), symbols, symbols, 0).samples)


def test_transcription_stays_on_the_device(cuda):
    recognizer = WhisperRecognizer(
        load_or_skip(fetch_model, "whisper-tiny"), Runtime.choose("full", "cuda", "float32")
    )
    assert recognizer.transcribe([generate_noise(16_000)], "en")[1] == "en"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x + torch.ones(2), "two devices"),
        (lambda x: x.numpy(), "cannot be converted"),
        (lambda x: x * float(x[0]), "accesses the host"),
        (lambda x: x[x > 0], "accesses the host"),
        (lambda x: x + torch.tensor([1, 2], device=x.device), "accesses the host"),
    ],
)
def test_the_simulated_device_rejects_what_cuda_rejects(fault, message, cuda):
    with pytest.raises((RuntimeError, TypeError), match=message):
        GraphedFunction(fault)(torch.ones(2, device="cuda"))


def test_graphs_are_captured_once_per_shape_with_lru_eviction(cuda):
    sizes = []
    double = GraphedFunction(lambda x: sizes.append(len(x)) or 2 * x)
    for value, size in enumerate([1, 2, 1, *range(3, _MAX_GRAPH_COUNT + 2), 1, 2]):
        assert double(torch.full([size], value, device="cuda")).tolist() == size * [2 * value]
    assert (sizes.count(1), sizes.count(2)) == (2, 4)  # a capture is preceded by a warm-up


def test_a_deleted_sampler_frees_its_graphs_without_garbage_collection():
    gc.disable()
    try:
        graphs = weakref.ref(create_sampler(FLOAT32)._guided_step)
        assert graphs() is None
    finally:
        gc.enable()


def test_float32_disables_tf32_only_while_a_model_runs(cuda, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    batcher = Runtime.choose("full", "cuda", "float32").create_batcher(
        lambda _: [torch.backends.cudnn.allow_tf32], len, 1
    )
    assert list(batcher.map(["item"])) == [False]
    assert torch.backends.cudnn.allow_tf32 and torch.backends.cuda.cudnn_sdp_enabled()


def test_continuous_batching_matches_unbatched_decoding(tmp_path, monkeypatch):
    class FakeAccelerator(Hardware):
        is_cpu = False

    network = load_whisper(write_whisper(tmp_path, "tiny"), FLOAT32)
    tokens = SpecialTokens(194, 193, 197, 199, [195, 196], [5])
    collect_steps = GreedyDecoder._collect_steps

    def stop_by_audio_length(decoder, states, request, result):
        """Random weights never emit the end token."""
        is_finished, token_count = (
            collect_steps(decoder, states, request, result),
            1 + len(request.samples) % 23,
        )
        del result.tokens[token_count:]
        return is_finished or len(result.tokens) == token_count

    monkeypatch.setattr(GreedyDecoder, "_collect_steps", stop_by_audio_length)
    requests = [
        WindowRequest(generate_noise(4000 * seed + 400, seed=seed), [None, 196][seed % 2], seed != 3)
        for seed in range(9)
    ]
    batched = GreedyDecoder(network, tokens, FakeAccelerator(FLOAT32.device, "float32"))
    batched.max_row_count = 4
    with torch.inference_mode():
        expected = [GreedyDecoder(network, tokens, FLOAT32).decode([request])[0] for request in requests]
        actual = batched.decode(requests)
    assert [result.tokens for result in actual] == [result.tokens for result in expected]
    assert len({len(result.tokens) for result in expected}) > 2
    for field in ("no_speech_probability", "language_probabilities"):
        torch.testing.assert_close(
            *(torch.tensor([getattr(x, field) for x in results]) for results in (actual, expected))
        )
