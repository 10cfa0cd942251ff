"""Compare the editor and its codec with outputs of the authors' code on stand-in weights."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from lemas_tools.editing.codec.editor import get_special_tokens
from lemas_tools.editing.codec.layout import CodecTokens, build_layout, replace_spans
from lemas_tools.editing.codec.retries import (
    compute_min_frame_count,
    compute_rate_step_limit,
    create_first_attempt,
    decode_with_retries,
)
from lemas_tools.editing.codec.sampling import TokenSampling
from lemas_tools.models.codec_editor.loader import read_codec_checkpoint
from lemas_tools.models.encodec.loader import load_encodec
from lemas_tools.training.edit.config import EditConfig
from lemas_tools.training.edit.loss import compute_forced_logits, count_target_frames
from lemas_tools.training.edit.objective import EditObjective
from support.kits import standin
from support.standins.editing import get_kit_path
from tests.conftest import parse_jsonl
from tests.editing.codec.support import FLOAT32, load_editor, read_case

pytestmark = pytest.mark.conformance


def assert_close(actual, expected, tolerance=2e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


def read_rows(name):
    return parse_jsonl(get_kit_path(f"lemas-edit/{name}.jsonl").read_text())


def create_sampling(params):
    names = ("top_k", "top_p", "temperature", "stop_repetition", "silence_tokens", "repetition_penalty")
    return TokenSampling(**{name: params[name] for name in names})


def capture_results(instance, method):
    """Wrap `method` of `instance`, and return a list that collects its return values."""
    results, original = [], getattr(instance, method)
    setattr(instance, method, lambda *arguments: results.append(original(*arguments)) or results[-1])
    return results


@pytest.mark.parametrize("name", ["tiny", "tiny-causal", "tiny.omegaconf", "full"])
def test_the_codec(name, tmp_path, stand_in):
    file = tmp_path / "codec.th"
    if name == "full":
        file = stand_in("full") / "encodec_4cb2048_giga.th"
    elif name == "tiny.omegaconf":
        file = get_kit_path("encodec-16k/tiny.omegaconf.th")
    else:
        standin.write(get_kit_path(f"encodec-16k/{name}.layout.json"), file)
    codec = load_encodec(file, torch.device("cpu"))
    case, _ = read_case(f"encodec-16k/{name.partition('.')[0]}.roundtrip")
    codes = codec.encode(case["wave"][0, 0])
    assert torch.equal(codes, case["codes"][0])
    assert_close(codec.encoder.model[:-3](case["wave"]), case["encoder_before_lstm"], 1e-4)
    assert_close(codec.encoder(case["wave"]), case["latent"], 1e-4)
    assert_close(codec.embed_codes(codes), case["quantized"], 1e-4)
    assert_close(codec.decoder.model[:2](codec.embed_codes(codes)), case["decoder_after_lstm"], 1e-4)
    assert_close(codec.decode(codes), case["decoded"][0, 0], 1e-4)


@pytest.mark.parametrize("row", read_rows("rearrange"))
def test_the_layout(row):
    tokens = CodecTokens(
        row["empty"], row["eog"], 66, row["eos"] if row["eos"] > 0 else None, row["reduced_eog"]
    )
    layout = build_layout(torch.tensor(row["codes"]), row["spans"], tokens)
    assert layout.columns.T.tolist() == row["sequence"]
    assert layout.markers.tolist() == row["mask_index"]
    assert layout.targets.T.tolist() == row["targets"]
    assert layout.prompt_lengths[0] == row["prompt_len"]


@pytest.mark.parametrize("size", ["tiny", "voicecraft-tiny", "full"])
def test_the_forward_pass_and_the_loss(size, stand_in):
    case, params = read_case(f"lemas-edit/{size}.forward")
    network = load_editor(stand_in(size)).decoder.network
    checkpoint = read_codec_checkpoint(files := FLOAT32.fetch("edit", str(stand_in(size))))
    examples = []
    for row, spans in enumerate(params["spans"]):
        text, length = case["text"][row, : case["text_lens"][row]], case["sequence_lens"][row]
        layout = build_layout(
            case["codes"][row, :, : case["code_lens"][row]], spans, get_special_tokens(checkpoint)
        )
        examples.append((text, layout))
        assert torch.equal(layout.columns.T, case["sequence"][row, :, :length])
        assert torch.equal(layout.markers, case["mask_index"][row, :length])
        x = network.embed_sequence(text, layout.columns, layout.markers)[None]
        actual = {"embedded": x, "layer0": network.decoder.layers[0](x), "hidden": network(x)}
        unpadded = torch.cat([torch.arange(len(text)), case["text"].shape[1] + torch.arange(length)])
        for name in actual.keys() & case.keys():
            assert_close(actual[name][0], case[name][row, unpadded])
    if "logits" in case:
        recorded = [
            one[:, :length] for one, length in zip(case["logits"], case["sequence_lens"], strict=True)
        ]
        assert_close(compute_forced_logits(network, examples), torch.cat(recorded, 1).transpose(0, 1))
    objective = EditObjective(EditConfig(heads=checkpoint.head_count, dropout=0), files, FLOAT32.hardware)
    sums, frames = (
        objective.compute_losses(network, examples),
        count_target_frames(examples),
    )
    followed = sum(weight * sums[part] / frames for part, weight in objective.get_loss_weights().items())
    assert frames * network.config.codebook_count == case["n_targets"]
    torch.testing.assert_close(followed * case["n_targets"], case["loss"], atol=0, rtol=1e-5)
    torch.testing.assert_close(
        torch.stack([*sums.values()]) / frames, case["cross_entropy"], atol=0, rtol=1e-5
    )


@pytest.mark.parametrize(
    "name",
    [
        *("tiny.greedy", "tiny.greedy-3-spans", "tiny.capped", "tiny.sample-default", "tiny.sample-2-spans"),
        *("sampler.window", "sampler.silence", "sampler.ending", "voicecraft-tiny.greedy", "full.greedy"),
    ],
)
def test_decoding(name, stand_in):
    case, params = read_case(f"lemas-edit/{name}")
    size = name.partition(".")[0]
    decoder = load_editor(stand_in(size.replace("sampler", "tiny")), sampling=create_sampling(params)).decoder
    if size == "sampler":
        scripted = iter(case["logits"])
        decoder.network.compute_logits = lambda _: next(scripted)[None, None]
    logits, probabilities = (
        capture_results(decoder.network, "compute_logits"),
        capture_results(decoder.sampler, "compute_probabilities"),
    )
    prompts, step_inputs = (
        capture_results(decoder.network, "embed_sequence"),
        capture_results(decoder.network, "embed_next"),
    )
    noise = functional.pad(case.get("noise", torch.ones_like(case["logits"])), (0, 0, 0, 0, 0, 300), value=1)

    decoded_spans = decoder.fill(
        case["text"],
        case["codes"],
        params["spans"],
        params["repetition_penalty"],
        lambda _, prompt: compute_rate_step_limit(len(case["text"]), params["max_rate"], prompt),
        lambda first, step_count: noise[first : first + step_count],
    )

    assert torch.equal(torch.cat([decoded.columns for decoded in decoded_spans]), case["columns"])
    assert [len(decoded.columns) for decoded in decoded_spans] == case["steps"].tolist()
    assert any(decoded.capped for decoded in decoded_spans) == case["capped"]
    assert torch.equal(
        replace_spans(case["codes"], params["spans"], [decoded.codes for decoded in decoded_spans]),
        case["codes_out"],
    )
    assert_close(torch.cat(logits)[:, 0], case["logits"])
    if "prompt_embedded" in case:
        assert_close(torch.cat([prompts[0], step_inputs[0][0]]), case["prompt_embedded"])
    if "probs" in case:
        assert_close(torch.cat(probabilities), case["probs"], 2e-5)


@pytest.mark.parametrize("row", read_rows("retry"))
def test_regeneration(row):
    calls, results = [], iter(row["results"])

    def decode(attempt):
        calls.append(attempt)
        result = next(results)  # upstream stops at its step limit, so only the first span can fail
        faults = [result["capped"]] + [False] * (len(attempt.spans) - 1)
        return SimpleNamespace(frame_count=result["frames"], faults=faults)

    frame_count, old_count, new_count = row["frames"], row["source_tokens"], row["target_tokens"]
    first = create_first_attempt(row["spans"], frame_count, old_count, row["repetition_penalty"])
    decode_with_retries(
        decode, first, 3, frame_count, compute_min_frame_count(frame_count, old_count, new_count)
    )
    for actual, expected in zip(calls, row["calls"], strict=True):
        min_start = 1 if "upstream_bug" in row else 0
        assert actual.spans == [(max(first, min_start), stop) for first, stop in expected["spans"]]
        assert actual[1:] == pytest.approx((expected["max_rate"], expected["repetition_penalty"]))


def test_end_to_end_edit(stand_in):
    case, params = read_case("lemas-edit/tiny.end-to-end")
    editor = load_editor(stand_in("tiny"), sampling=create_sampling(params))
    old = ["(en)", "w", "iː", "_", "m", "iː", "t", "_", "æ", "t", "_", "n", "uː", "n", ","]
    new = [*old[:4], "w", "ɔː", "k", *old[7:]]
    assert [editor.vocabulary[symbol] for symbol in new] == case["text"].tolist()
    encoded, decoded_calls = capture_results(editor.codec, "encode"), capture_results(editor.decoder, "fill")

    result = editor.regenerate(case["wave"].numpy(), params["spans"][0], old, new, seed=0)

    assert torch.equal(encoded[0], case["codes"])
    for [decoded], attempt, codes in zip(
        decoded_calls, params["attempts"], ["codes_attempt1", "codes_out"], strict=True
    ):
        assert ([len(decoded.columns)], decoded.capped) == (attempt["steps"], attempt["capped"])
        assert torch.equal(replace_spans(case["codes"], attempt["spans"], [decoded.codes]), case[codes])
    assert (result.span, result.failed) == ((5, 12), False)
    assert_close(editor.codec.decode(case["codes_out"]), case["wave_out"], 1e-4)
    kept_after = (case["codes"].shape[1] - 12) * editor.HOP
    expected = case["wave_out"][5 * editor.HOP - result.left_context : result.right_context - kept_after]
    assert_close(torch.from_numpy(result.samples), expected, 1e-4)
