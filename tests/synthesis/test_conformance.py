"""Outputs recorded from the authors' code, through the loaders that users run."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torchaudio.functional import resample

from lemas_tools.audio.activity import compute_frame_power, find_true_runs
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.flow_tts.loader import open_tts
from lemas_tools.models.flow_tts.prosody import compute_filter_bank
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.vocos.loader import choose_vocoder, load_vocoder
from lemas_tools.networks.tts_mel import HOP, SAMPLE_RATE, compute_log_mel
from lemas_tools.synthesis.excerpt import select_prompt_excerpt
from lemas_tools.synthesis.infill import Infiller, InfillRequest, ReferenceFeatures, compute_infill_length
from lemas_tools.synthesis.schedules import FlowSampling, compute_f5_time_grid, compute_lemas_time_grid
from support.shared_data import get_shared_path
from support.standins.synthesis import write_from_kit, write_vocos
from tests.conftest import parse_jsonl, run_lemas

pytestmark = pytest.mark.conformance

EXACT = Runtime.choose("light", "cpu", "float32")
MODELS = [(model, size) for size in ("tiny", "full") for model in ("grl", "prosody", "v1", "v0")]


def assert_close(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert (torch.as_tensor(actual) - expected).abs().max() <= tolerance


def read_rows(name):
    return parse_jsonl(get_shared_path(f"conformance/{name}.jsonl").read_text())


class ConformanceKit:
    def __init__(self, model, size, directory):
        self.model, self.size, self.directory = (
            model,
            size,
            write_from_kit(get_shared_path("conformance"), model, size, directory),
        )
        self.files = fetch_model(str(directory), "synth")
        self.checkpoint = open_tts(self.files)

    def read_case(self, name):
        kit = "f5-tts" if self.model in ("v0", "v1") else "lemas-tts"
        path = get_shared_path(f"conformance/{kit}/{self.model}.{self.size}.{name}.safetensors")
        with safe_open(path, "pt") as file:
            return load_file(path), json.loads((file.metadata() or {}).get("params", "{}"))

    def create_infiller(self, params, runtime=EXACT):
        steps = params.get("steps") or params.get("nfe_step")
        sampling = FlowSampling(
            "authors", steps, params.get("cfg_strength"), params.get("sway_sampling_coef")
        )
        self.schedule = sampling.create_schedule(self.checkpoint.family)
        vocoder = choose_vocoder(None, self.checkpoint, runtime.hardware).decode
        return Infiller(self.checkpoint, vocoder, self.schedule, runtime, params.get("use_acc_grl", False))

    def encode_tokens(self, tokens):
        """Return token ids as the authors' code does, with unknown tokens as id 0."""
        return [self.checkpoint.vocabulary.get(token, 0) for token in tokens]


@pytest.fixture(scope="module", params=MODELS, ids="-".join)
def kit(request, tmp_path_factory):
    conformance_kit = ConformanceKit(*request.param, tmp_path_factory.mktemp("tts"))
    yield conformance_kit
    shutil.rmtree(conformance_kit.directory)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {
        model: ConformanceKit(model, "tiny", tmp_path_factory.mktemp(model))
        for model in ("grl", "prosody", "v1")
    }


def test_network(kit):
    case, _ = kit.read_case("dit")
    infiller = kit.create_infiller({"steps": 1})
    dit, x, frame_count = infiller.dit, case["x"], case["x"].shape[1]
    prosody = case["prosody"][0] if kit.model == "prosody" else None
    # With every frame known and a plain mel, the condition equals the recorded network input.
    infiller._plain_mel = True
    flow = infiller.build_flow(
        InfillRequest(ReferenceFeatures(case["cond"][0], prosody, 1.0), case["text"][0].tolist(), x[0])
    )
    modulation = dit.compute_modulations(case["time"])[0]

    assert_close(dit.time_embed(case["time"])[:, :32], case["time_embed"], 1e-3)
    texts = dit.text_embed(case["text"], frame_count), dit.text_embed(case["text"], frame_count, dropped=True)
    assert_close(texts[0][..., :32], case["text_embed"], 1e-3)
    assert_close(texts[1][..., :32], case["text_embed_null"], 1e-3)
    states = [dit.input_embed(x, flow.condition[None], None)]
    for block, block_modulation in zip(dit.transformer_blocks, modulation.split(6), strict=False):
        states.append(
            block(states[-1], block_modulation, dit.compute_rotary_embedding(frame_count, x.device), None)
        )
    for name, state in (("input_embed", states[0]), ("block_first", states[1]), ("block_last", states[-1])):
        assert_close(state[..., :32], case[name], 1e-3)
    assert_close(dit(x, flow.condition[None], modulation), case["out_cond"], 1e-3)
    assert_close(dit(x, flow.null_condition[None], modulation), case["out_null"], 1e-3)
    if "out_no_audio" in case:
        assert_close(dit(x, dit.compute_condition(0 * x, texts[0]), modulation), case["out_no_audio"], 1e-3)
        assert_close(
            dit(x, dit.compute_condition(case["cond"], texts[1]), modulation), case["out_no_text"], 1e-3
        )


def run_sample_case(kit, name, runtime=EXACT):
    case, params = kit.read_case(name)
    infiller = kit.create_infiller(params, runtime)
    reference = infiller.extract_features(case["audio"][0].numpy(), SAMPLE_RATE, normalize=False)
    assert (
        compute_infill_length(params["duration"], case["text"].shape[1], len(reference.mel))
        == case["noise"].shape[1]
    )
    condition_noise = case["cond_noise"][0] if "cond_noise" in case else None
    request = InfillRequest(
        reference, case["text"][0].tolist(), case["noise"][0], condition_noise=condition_noise
    )
    return case, infiller, request, infiller.fill(request)


def check_sample(kit, name):
    case, infiller, request, mel = run_sample_case(kit, name)
    prompt_frames, expected = len(request.reference.mel), case["mel"][0]
    assert_close(mel[prompt_frames:], expected[prompt_frames:], 2e-3)
    assert torch.equal(mel[:prompt_frames], request.reference.mel)
    if request.condition_noise is not None:
        return
    # The authors return the prompt with the prosody term still added to it.
    prosody = request.reference.prosody
    offset = 0 if prosody is None else infiller._prosody_to_mel(prosody[None, None])[0]
    assert_close(mel[:prompt_frames] + offset, expected[:prompt_frames], 2e-3)
    assert_close(torch.tensor([*kit.schedule.times, 1.0]), case["t"], 1e-6)
    flow, modulation = infiller.build_flow(request), infiller.dit.compute_modulations(torch.zeros(1))[0]
    conditional, unconditional = (
        infiller.dit(case["noise"], condition[None], modulation) for condition in flow[1:]
    )
    velocity = (conditional + kit.schedule.guidance[0] * (conditional - unconditional)).clamp(
        -kit.schedule.max_velocity, kit.schedule.max_velocity
    )
    assert_close(velocity, case["velocity"], 2e-3)


def test_sampler(kit):
    check_sample(kit, "sample")
    if kit.model == "prosody":
        check_encoder(kit)
    if (kit.model, kit.size) == ("grl", "full"):
        check_default_precision(kit)
        check_command(kit)


def check_encoder(kit):
    case, _ = kit.read_case("encoder")
    encoder = kit.checkpoint.load_prosody_encoder(EXACT.hardware)
    assert_close(
        kit.create_infiller({"steps": 1})
        .extract_features(case["audio"][0].numpy(), SAMPLE_RATE, normalize=False)
        .prosody[None],
        case["embedding"],
        5e-5,
    )
    assert_close(resample(case["audio"], SAMPLE_RATE, 16_000), case["audio_16k"], 2e-3)
    assert_close(bank := compute_filter_bank(case["audio_16k"][0]), case["fbank"], 2e-3)
    block_outputs = [encoder.blocks[0](bank)]
    for index in (1, 2, 3):
        block_outputs.append(encoder.blocks[index](block_outputs[-1]))
    joined = encoder.mfa(torch.cat(block_outputs[1:], 2))
    for name, actual in (("block0", block_outputs[0]), ("block1", block_outputs[1]), ("mfa", joined)):
        assert_close(actual.mT[:, :32], case[name], 2e-3)
    assert_close(encoder.asp(joined)[0], case["asp"], 2e-3)


def check_default_precision(kit):
    """At the default's 64 steps. The error is larger with fewer, as docs/benchmarks.md says."""
    _, _, request, _ = run_sample_case(kit, "sample")
    exact, fast = (
        kit.create_infiller({}, runtime).fill(request)[len(request.reference.mel) :]
        for runtime in (EXACT, Runtime.choose("light", "cpu"))
    )
    assert (fast - exact).norm() < 0.05 * exact.norm()


def check_command(kit):
    prompt = next(get_shared_path("data/timing/audio").glob("*"))
    options = [
        "--prompt",
        prompt,
        "--prompt-text",
        "She had your dark suit in greasy wash water.",
        "--prompt-lang",
        "en",
    ]
    output = kit.directory / "hello.wav"
    result = run_lemas(
        "synth",
        "--text",
        "Hallo.",
        "--lang",
        "de",
        *options,
        "--model",
        kit.directory,
        "--steps",
        1,
        "--no-check",
        "-o",
        output,
    )
    assert parse_jsonl(result.stdout)[0]["duration"] > 0.5 and output.exists()


@pytest.mark.parametrize(
    ("model", "name"), [("grl", "sample_clamp"), ("grl", "sample_no_ref"), ("prosody", "sample_text_only")]
)
def test_sampler_options(tiny, model, name):
    check_sample(tiny[model], name)


def crossfade_sentences(first, second):
    """Overlap two sentences as the authors' code does. lemas inserts a pause instead."""
    ramp = np.linspace(0, 1, size := min(3600, len(first), len(second)))
    return np.concatenate(
        [first[: len(first) - size], first[-size:] * ramp[::-1] + second[:size] * ramp, second[size:]]
    )


@pytest.mark.parametrize("model", ["grl", "v1"])
def test_synthesis(tiny, model):
    kit = tiny[model]
    case, params = kit.read_case("synth")
    infiller = kit.create_infiller(params)
    reference = infiller.extract_features(case["audio"].mean(0).numpy(), params["sample_rate"])
    mels = []
    for index, chunk in enumerate(params["chunks"]):
        ids = (
            kit.encode_tokens(params["prompt_tokens"] + chunk)
            if model == "grl"
            else case[f"text_{index}"][0].tolist()
        )
        mels.append(
            infiller.fill(InfillRequest(reference, ids, case[f"noise_{index}"][0]))[len(reference.mel) - 1 :]
        )
    assert_close(torch.cat(mels).T[None], case["mel"], 2e-3)
    wave = crossfade_sentences(*(infiller.vocode(mel, reference) for mel in mels))
    assert_close((wave.clip(-0.999, 0.999) if model == "grl" else wave)[None], case["wave"], 2e-4)


def test_editing(tiny):
    case, params = tiny["grl"].read_case("edit")
    infiller = tiny["grl"].create_infiller(params)
    reference = infiller.extract_features(case["audio"][0].numpy(), params["sample_rate"])
    mel = infiller.fill(
        InfillRequest(
            reference, tiny["grl"].encode_tokens(params["tokens"]), case["noise"][0], ~case["keep"][0].bool()
        )
    )
    assert_close(mel.T[None], case["mel"], 2e-3)
    assert_close(infiller.vocode(mel, reference)[None], case["wave"], 2e-4)


@pytest.mark.parametrize("size", ["tiny", "full"])
def test_vocos(size, tmp_path):
    kit = get_shared_path("conformance/vocos")
    vocos = load_vocoder(fetch_model(str(write_vocos(kit, size, tmp_path)), "vocoder"), EXACT.hardware)
    case = load_file(kit / f"{size}.decode.safetensors")
    assert_close(vocos(case["mel"].mT), case["wave"], 1e-4)
    embedded = vocos.backbone.embed(torch.nn.functional.pad(case["mel"], (3, 3)).mT)
    states = [vocos.backbone.norm(embedded)]
    for block in vocos.backbone.convnext:
        states.append(block(states[-1]))
    assert_close(embedded.mT[:, :32], case["embed"], 1e-3)
    assert_close(states[1].mT[:, :32], case["block_first"], 1e-3)
    assert_close((last := vocos.backbone.final_layer_norm(states[-1]))[..., :32], case["backbone"], 1e-3)
    assert_close(vocos.head(last), case["head"], 1e-3)


@pytest.mark.parametrize(("name", "floor"), [("lemas-tts/mel", 1e-5), ("vocos/features", 1e-7)])
def test_mel(name, floor):
    case = load_file(get_shared_path(f"conformance/{name}.safetensors"))
    assert_close(compute_log_mel(case["audio"][0], floor).T[None], case["mel"], 1e-3)


def test_time_grids():
    for row in read_rows("lemas-tts/time_grid"):
        sway = np.inf if row["sway"] is None else row["sway"]
        assert compute_lemas_time_grid(row["steps"], sway) == pytest.approx(row["t"], abs=1e-6)
    for row in read_rows("f5-tts/time_grid"):
        assert compute_f5_time_grid(row["steps"], row["sway"] or 0) == pytest.approx(row["t"], abs=1e-6)


def test_lengths():
    for row in read_rows("lemas-tts/duration"):
        prompt_frames, token_count = row["prompt_samples"] // HOP, row["prompt_tokens"] + row["target_tokens"]
        requested = prompt_frames + int(
            prompt_frames / row["prompt_tokens"] * row["target_tokens"] / row["speed"]
        )
        frame_count = compute_infill_length(
            int(row["fix_duration"] * SAMPLE_RATE / HOP) if row["fix_duration"] else requested,
            token_count,
            prompt_frames + 1,
        )
        # The authors squeeze a long text into 4,096 frames; lemas splits it into sentences.
        assert frame_count == row["frames"] or frame_count > row["frames"] == 4096
        assert (row["frames"] - prompt_frames - 1) * HOP == row["out_samples"]


@pytest.mark.parametrize("kit_name", ["lemas-tts", "f5-tts"])
def test_prompt_excerpts(kit_name):
    for row in read_rows(f"{kit_name}/prompt"):
        tones = [
            level * np.sin(2 * np.pi * 1000 * np.arange(ms * 24) / SAMPLE_RATE) for ms, level in row["parts"]
        ]
        kept = select_prompt_excerpt(np.concatenate(tones).astype(np.float32)).samples
        assert len(kept) == pytest.approx(row["out_samples"], abs=SAMPLE_RATE // 100), row["name"]
        assert np.abs(find_true_runs(compute_frame_power(kept, 24) > 0.01) - row["loud_ms"]).max() <= 10, row[
            "name"
        ]
