"""Compare with outputs recorded from the upstream code, through the production loaders."""

import json
import shutil
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torchaudio.functional import resample

from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.soulx.audio import SAMPLE_RATE
from lemas_tools.models.soulx.content import compute_whisper_features
from lemas_tools.models.soulx.loader import SoulxCheckpoint
from lemas_tools.music.soulx import parse_segment
from lemas_tools.singing import full_decoder
from lemas_tools.singing.conversion import VoiceConverter
from lemas_tools.singing.frames import compute_f0_interval, compute_score_interval
from lemas_tools.singing.full import SoulxSinger
from lemas_tools.synthesis.schedules import FlowSampling
from support.shared_data import get_shared_path
from support.standins.singing import create_scale_segment, create_tone, write_from_kit
from tests.conftest import load_or_skip

pytestmark = pytest.mark.conformance

EXACT = Runtime.choose("full", "cpu", "float32")
KIT = "conformance/soulx-singer"


def assert_close(actual, expected, name=""):
    actual = torch.as_tensor(actual)
    assert actual.shape == expected.shape, name
    tolerance = 1e-4 * expected.abs().max() if expected.is_floating_point() else 0
    assert (actual - expected).abs().max() <= tolerance, name


def read_case(name):
    cases = json.loads(get_shared_path(f"{KIT}/cases.json").read_text())
    return cases[name], load_file(get_shared_path(f"{KIT}/{name}.safetensors"))


def get_case_sampling(case):
    return FlowSampling(steps=case["args"]["n_steps"], guidance=case["args"]["cfg"])


@contextmanager
def create_standin_files(layout, tmp_path_factory):
    directory = tmp_path_factory.mktemp(layout)
    try:
        yield fetch_model(str(write_from_kit(get_shared_path(KIT), layout, directory)))
    finally:
        shutil.rmtree(directory)  # gigabytes at full size


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    with create_standin_files("tiny", tmp_path_factory) as files:
        yield files


def capture_intermediates(decoder, checkpoint, noise, time, run):
    """Return the output of `run` from the initial `noise`, and the intermediate values."""
    vocoder, network = decoder.vocoder, decoder.velocity
    with (
        patch.object(full_decoder, "create_seeded_noise", lambda *_: noise),
        patch.object(decoder, "build_flow", wraps=decoder.build_flow) as flow_spy,
        patch.object(decoder, "vocoder", wraps=vocoder) as vocoder_spy,
        patch.object(vocoder.head, "forward", wraps=vocoder.head.forward) as head_spy,
    ):
        waveform = run()
        [decoder_input] = flow_spy.call_args.args
        flow = decoder.build_flow(decoder_input)
    modulation = network.compute_modulations(torch.tensor([time]))[0]
    features = decoder_input.content + checkpoint.pitch_table[decoder_input.pitch_bins]
    h = network.embed_input(noise[None], flow.condition[None])
    # Upstream also keeps the velocity of the prompt's frames, so here they are part of the state.
    full_state = (
        torch.cat([decoder_input.prompt_mel, noise])[None],
        network.compute_condition(network.cond_emb(features[None])),
    )
    return {
        "prompt_mel": decoder_input.prompt_mel,
        "f0_bins": decoder_input.pitch_bins,
        "frame_features": features,
        "step0_time": network.embed_time(torch.tensor([time]))[0],
        "step0_layer0": network.diff_estimator.layers[0](
            h, modulation[:2], network.compute_rotary_embedding(h.shape[1], h.device), None
        )[0],
        "step0_v_cond": network(*full_state, modulation)[0],
        "step0_v_uncond": network(noise[None], flow.null_condition[None], modulation)[0],
        "mel": vocoder_spy.call_args.args[0][0],
        "vocoder_hidden": head_spy.call_args.args[0][0],
        "wav": waveform,
    }


def check_outputs(actual, tensors):
    for name, expected in tensors.items():
        if name.startswith("out."):
            assert_close(actual[name.removeprefix("out.")], expected, name)


def check_singing(files, name, expected_name=None, singer=None):
    case, tensors = read_case(name)
    singer = singer or SoulxSinger(files, EXACT, get_case_sampling(case))
    prompt, target, args = parse_segment(case["prompt"]), parse_segment(case["target"]), case["args"]
    control, shift = args["control"], args["pitch_shift"]
    if args["auto_shift"] and not shift:
        score_interval = compute_score_interval(prompt, [target], singer.phone_table)
        shift = score_interval if control == "score" else compute_f0_interval(prompt.hz, target.hz)
    voice = singer.encode_prompt(tensors["in.prompt_wav"].numpy(), prompt)
    run = partial(singer.sing, voice, target, control, shift, 0)
    checkpoint = SoulxCheckpoint(files, "sing", EXACT.hardware)
    actual = capture_intermediates(
        singer.decoder, checkpoint, tensors["in.noise"], 0.5 / args["n_steps"], run
    )
    tokens, token_indices, _ = singer.build_inputs(voice, target, control, shift)
    actual |= dict(zip(("tokens", "pitches", "types"), tokens.T, strict=True))
    actual |= {"frame_to_token": token_indices, "token_features": singer.encoder(tokens)}
    check_outputs(actual, read_case(expected_name or name)[1])
    return singer


def test_mel(tiny):
    _, tensors = read_case("tiny_mel")
    assert_close(SoulxCheckpoint(tiny, "sing", EXACT.hardware).mel(tensors["in.wav"]), tensors["out.mel"])


@pytest.mark.parametrize("name", ["score", "melody", "unguided", "defaults", "shift_fixed"])
def test_singing(tiny, name):
    check_singing(tiny, f"tiny_{name}")


def test_default_sampling_matches_upstream():
    assert FlowSampling().create_schedule("soulx") == get_case_sampling(
        read_case("tiny_defaults")[0]
    ).create_schedule("soulx")


def test_pitch_shift_does_not_affect_the_prompt(tiny):
    check_singing(tiny, "tiny_shift_upstream", "tiny_shift_fixed")


def test_song(tiny):
    case, tensors = read_case("tiny_song")
    singer, song = (
        SoulxSinger(tiny, EXACT, get_case_sampling(case)),
        np.zeros(len(tensors["out.wav"]), np.float32),
    )
    voice = singer.encode_prompt(tensors["in.prompt_wav"].numpy(), parse_segment(case["prompt"]))
    with patch.object(
        full_decoder, "create_seeded_noise", lambda _frames, _bands, seed: tensors[f"in.noise{seed}"]
    ):
        for seed, segment in enumerate(map(parse_segment, case["targets"])):
            sung = singer.sing(voice, segment, case["args"]["control"], case["args"]["pitch_shift"], seed)
            song[round(segment.start * SAMPLE_RATE) : round(segment.end * SAMPLE_RATE)] = sung
    assert_close(song, tensors["out.wav"])


@pytest.mark.slow
def test_singing_at_full_size_and_the_default_precision(tmp_path_factory):
    def sample_mel(singer):
        with patch.object(singer.decoder, "vocoder", wraps=singer.decoder.vocoder) as vocoder_spy:
            singer.sing(
                singer.encode_prompt(create_tone(0.5), create_scale_segment(0.5)),
                create_scale_segment(3),
                "score",
                0,
                0,
            )
        return vocoder_spy.call_args.args[0].cpu()

    with create_standin_files("full", tmp_path_factory) as files:
        exact = sample_mel(check_singing(files, "full_melody", singer=check_singing(files, "full_score")))
        fast = sample_mel(
            SoulxSinger(files, Runtime.choose("full"), get_case_sampling(read_case("full_score")[0]))
        )
    assert (fast - exact).norm() < 0.05 * exact.norm()


@pytest.mark.parametrize("size", ["tiny", pytest.param("full", marks=pytest.mark.slow)])
def test_conversion(tmp_path_factory, size):
    case, tensors = read_case(f"svc_{size}")
    if size == "full":
        load_or_skip(fetch_model, "whisper-base")
    inputs = {name.removeprefix("in."): x.numpy() for name, x in tensors.items()}
    shift = compute_f0_interval(inputs["prompt_f0"], inputs["source_f0"])
    with create_standin_files(f"svc-{size}", tmp_path_factory) as files:
        converter = VoiceConverter(files, EXACT, get_case_sampling(case))
        voice = converter.encode_prompt(inputs["prompt_wav"], inputs["prompt_f0"])
        run = partial(converter.convert, voice, inputs["source_wav"], inputs["source_f0"], shift, 0)
        checkpoint = SoulxCheckpoint(files, "convert", EXACT.hardware)
        actual = capture_intermediates(
            converter.decoder, checkpoint, tensors["in.noise"], 0.5 / case["args"]["n_steps"], run
        )
    mel = converter.whisper.compute_log_mel(resample(tensors["in.source_wav"], SAMPLE_RATE, 16_000)[None])[
        0
    ].T
    actual |= {"shift": shift, "source_whisper_mel": torch.nn.functional.pad(mel, (0, 64 - mel.shape[1]))}
    for side in ("prompt", "source"):
        actual[f"{side}_whisper"] = compute_whisper_features(converter.whisper, tensors[f"in.{side}_wav"])
    check_outputs(actual, tensors)
