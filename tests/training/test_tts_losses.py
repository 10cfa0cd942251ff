"""The parts of the speech model's objective, on synthetic examples."""

import json
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from lemas_tools.kernels.hardware import choose_hardware
from lemas_tools.synthesis.token_durations import align_token_durations, scale_token_durations
from lemas_tools.training.attention import replace_attention
from lemas_tools.training.distributed import DistributedContext
from lemas_tools.training.objective import BatchItem, Example
from lemas_tools.training.train_step import Trainer
from lemas_tools.training.training_module import TrainingModule
from lemas_tools.training.tts import OBJECTIVE, losses
from lemas_tools.training.tts.config import PRESETS
from lemas_tools.training.tts.features import compute_token_edges
from support.shared_data import get_shared_path
from tests.training import published_tts_loss as published

CPU = choose_hardware("cpu", "float32")
CORPUS = SimpleNamespace(symbols=dict.fromkeys("abc", 1), languages=["de", "en"])


def create_model(**keys):
    """Return the objective, and a model without the zero weights that would hide most of the network."""
    sizes = {"width": 64, "depth": 1, "text_width": 32, "text_depth": 2, "word_timed": False}
    objective = OBJECTIVE(msgspec.structs.replace(PRESETS["tiny"], **sizes | keys), None, CPU)
    torch.manual_seed(0)
    initial = objective.create_model(CORPUS)
    for parameter in initial.model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return objective, initial


def create_item(seed, frame_count, word_timed=False):
    random = np.random.default_rng(seed)
    symbols = random.choice(list("abc"), frame_count // 5).tolist()
    arrays = {"mel": random.standard_normal((frame_count, 100), np.float32)}
    if word_timed:
        arrays["edges"] = np.linspace(0, frame_count, len(symbols) + 1, dtype=np.float32)
    example = Example(frame_count, arrays, symbols, CORPUS.languages[seed % 2], index=seed, id="", speaker="")
    return BatchItem(example, frame_count, random)


def compute_sums(objective, model, items):
    return objective.compute_losses(model, objective.collate(items, CORPUS, 0).inputs)


def compute_input_gradient(loss, model):
    return torch.autograd.grad(loss, model.transformer.input_embed.proj.weight)[0]


@pytest.mark.parametrize("word_timed", [False, True])
def test_a_rows_loss_does_not_depend_on_padding_or_other_rows(word_timed):
    objective, (model, *_) = create_model(word_timed=word_timed, drop_text=0.3)
    rows = list(enumerate([70, 15, 41, 33, 20, 64]))
    batched = compute_sums(objective, model, [create_item(*row, word_timed) for row in rows])
    separate = [compute_sums(objective, model, [create_item(*row, word_timed)]) for row in rows]
    assert batched.keys() == objective.get_loss_weights().keys()
    for part, total in batched.items():
        assert total > 0 and total.item() == pytest.approx(
            sum(sums[part].item() for sums in separate), rel=1e-4
        )


def test_without_padding_or_drops_it_is_the_published_loss():
    objective, (model, *_) = create_model(drop_text=0, drop_prompt=0)
    batch = objective.collate([create_item(seed, 64) for seed in range(10)], CORPUS, 0)
    rows, actual = batch.inputs.rows, objective.compute_losses(model, batch.inputs)
    sizes, starts = rows.target_mask.sum(1), rows.target_mask.int().argmax(1)
    draw = published.RandomDraw(rows.noise, rows.time, sizes / 64, (starts + 0.5) / (64 - sizes))
    inputs = published.PublishedBatch(rows.mel, rows.valid_mask.sum(1), rows.ids, rows.language_ids)
    expected = published.compute_published_losses(model, torch.nn.Linear(100, 8), inputs, draw)
    for part in ("flow", "ctc"):
        assert torch.isclose(actual[part] / batch.counts[part], getattr(expected, part), rtol=1e-4)
    flow_losses = actual["flow"] / batch.counts["flow"], expected.flow
    assert torch.allclose(*(compute_input_gradient(loss, model) for loss in flow_losses), atol=1e-6)


def test_the_accent_gradient_reaches_the_prompt_projection_reversed(monkeypatch):
    objective, (model, *_) = create_model(drop_prompt=0)

    def compute_gradients():
        loss = compute_sums(objective, model, [create_item(seed, 40) for seed in range(4)])["accent"]
        return torch.autograd.grad(loss, [model.transformer.input_embed.proj.weight, model.accent.out.weight])

    projection, head = compute_gradients()
    monkeypatch.setattr(losses, "reverse_gradient", lambda x: x)
    unreversed_projection, unreversed_head = compute_gradients()
    assert projection[:, 100:200].any() and not projection[:, :100].any() and not projection[:, 200:].any()
    assert torch.allclose(projection, -unreversed_projection) and torch.allclose(head, unreversed_head)


@pytest.mark.parametrize("word_timed", [False, True])
def test_checkpointing_and_half_precision_preserve_the_gradient(word_timed):
    def compute_gradient(precision="float32", **keys):
        objective, initial = create_model(word_timed=word_timed, **keys)
        module = TrainingModule(objective, initial, choose_hardware("cpu", precision))
        batch = objective.collate([create_item(seed, 30, word_timed) for seed in range(3)], CORPUS, 0)
        loss, _ = module(batch.inputs, dict.fromkeys(batch.counts, 1), is_distributed=False)
        return compute_input_gradient(loss, initial.model)

    expected = compute_gradient()
    assert torch.equal(compute_gradient(checkpointing=True), expected)
    assert (compute_gradient("bfloat16") - expected).norm() < 0.1 * expected.norm()


@pytest.mark.parametrize("keys", [{}, {"optimizer": "muon", "checkpointing": True}], ids=["adamw", "muon"])
def test_a_step_reads_no_value_from_the_device(keys):
    """On a GPU, each of these operations would wait for the stream."""

    class ForbidSynchronization(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            name = operation.overloadpacket.__name__
            assert name not in ("_local_scalar_dense", "nonzero", "masked_select", "is_nonzero", "equal")
            assert name != "index" or all(x is None or x.dtype != torch.bool for x in arguments[1])
            return operation(*arguments, **options or {})

    objective, initial = create_model(**keys)
    trainer = Trainer(objective, initial, DistributedContext(choose_hardware("cpu", "float16")))
    batch = objective.collate([create_item(seed, 30 + seed) for seed in range(4)], CORPUS, 0)
    with ForbidSynchronization():
        pending = trainer.step([batch], 1e-3)
    assert pending.wait().loss.parts["ctc"] > 0


def test_training_blocks_compile_to_one_shared_graph():
    """With LoRA, activation checkpointing and the attention of CUDA, for any lengths."""
    objective, initial = create_model(depth=3, lora_rank=2, checkpointing=True)
    replace_attention(initial.model, supports_flash=False)
    module, graphs = TrainingModule(objective, initial, CPU), []
    batches = [
        objective.collate([create_item(seed, 20 * size + seed) for seed in range(size)], CORPUS, 0)
        for size in (3, 5)
    ]

    def compute_losses():
        return torch.stack([module(batch.inputs, batch.counts, is_distributed=False)[0] for batch in batches])

    def record_graph(graph, _):
        graphs.append(graph)
        return graph

    expected = compute_losses()
    torch.compiler.reset()
    for block in initial.blocks:
        block.compile(dynamic=True, fullgraph=True, backend=record_graph)
    torch.testing.assert_close(compute_losses(), expected)
    assert 1 <= len(graphs) <= 2  # the first block's input needs no gradient under LoRA


def test_base_has_the_released_tensors():
    layout = json.loads(get_shared_path("conformance/lemas-tts/grl.full.layout.json").read_text())["tensors"]
    released = {name.removeprefix("ema_model."): spec["shape"] for name, spec in layout.items()}
    corpus = SimpleNamespace(symbols=dict.fromkeys(map(str, range(898))), languages=["en"])
    with torch.device("meta"):
        tensors = OBJECTIVE(PRESETS["base"], None, CPU).create_model(corpus).model.state_dict()
    assert {name: list(x.shape) for name, x in tensors.items()} == {
        name: x
        for name, x in released.items()
        if name.startswith(("transformer.", "ctc.")) and "inv_freq" not in name
    }


def test_pause_marks_come_from_word_times(tmp_path):
    soundfile.write(
        path := tmp_path / "a.wav", 0.1 * np.random.default_rng(0).standard_normal(80_000), 16_000
    )
    spans = {"One": (0, 0.4), "two,": (0.9, 1.2), "three": (1.4, 1.8), "-": (1.8, 1.8), "four.": (3.4, 4)}
    words = [{"word": word, "start": start, "end": end} for word, (start, end) in spans.items()]
    record = {"audio": str(path), "text": " ".join(spans), "lang": "en", "words": words}
    (features,) = create_model(word_timed=True)[0].compute_features(record)
    assert [symbol for symbol in features.symbols if symbol.startswith("#")] == ["#1", "#3"]
    mark = features.symbols.index("#1")
    assert features.arrays["edges"][mark : mark + 2] * 256 / 24_000 == pytest.approx([0.4, 0.9])


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12))
def test_planted_durations_are_found(durations):
    typical = 3 * torch.eye(len(durations), 100)
    assert (
        align_token_durations(typical, typical.repeat_interleave(torch.tensor(durations), 0)).tolist()
        == durations
    )


def test_word_times_align_tokens_with_equal_frames():
    found = align_token_durations(torch.zeros(3, 100), torch.zeros(30, 100), torch.tensor([0.0, 4, 20, 30]))
    assert found.tolist() == [4, 16, 10]


@given(st.lists(st.floats(2, 20), min_size=3, max_size=30), st.floats(0.5, 3))
def test_paced_durations_fill_their_time(expected, pace):
    frames = pace * sum(expected[1:-1])
    durations = scale_token_durations(torch.tensor(expected), frames)
    assert durations.min() >= 1 and abs(durations[1:-1].sum() - frames) <= 2


PHONES = st.lists(st.sampled_from(["(en)a", "(en)b", "(en)c", "_", ","]), max_size=8)


@given(PHONES, st.lists(st.tuples(PHONES, st.floats(0, 60), st.floats(0, 20)), min_size=1, max_size=4))
def test_edges_stay_in_order_whatever_the_words(tokens, words):
    spans = np.array([(start, start + length) for _, start, length in words])
    edges = compute_token_edges(["_", *tokens, ","], [spelling for spelling, _, _ in words], spans, 50)
    assert len(edges) == len(tokens) + 3 and (edges[0], edges[-1]) == (0, 50) and (np.diff(edges) >= 0).all()
