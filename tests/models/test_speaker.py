import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from lemas_tools.errors import RecordError, UnavailableError, UsageError
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.speaker.encoder import SpeakerEncoder
from lemas_tools.records.read import read_records
from support.shared_data import get_shared_path
from tests.models.support import (
    RUNTIME,
    FileCreatingPickle,
    create_harmonic_tone,
    create_noise,
    create_silence,
    read_mono,
    write_ecapa,
    write_wavlm,
)

VOICE = create_harmonic_tone(np.linspace(110, 160, 24_000)) + create_noise(1.5, 0.005)


@pytest.fixture(scope="module")
def ecapa(tmp_path_factory):
    return write_ecapa(tmp_path_factory.mktemp("ecapa"))


@pytest.fixture(scope="module")
def wavlm(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wavlm")
    return directory, write_wavlm(directory)


@pytest.fixture(scope="module", params=["resemblyzer", "ecapa", "wavlm"])
def encoder(request, ecapa, wavlm):
    return SpeakerEncoder({"ecapa": str(ecapa), "wavlm": str(wavlm[0])}.get(request.param), RUNTIME)


def normalize_embedding(tensor):
    return (tensor / tensor.norm()).flatten().detach().numpy()


def test_ecapa_equals_the_speechbrain_loader(ecapa, tmp_path):
    from speechbrain.inference.classifiers import EncoderClassifier

    reference = EncoderClassifier.from_hparams(str(ecapa), savedir=tmp_path, run_opts={"device": "cpu"})
    expected = normalize_embedding(reference.encode_batch(torch.from_numpy(VOICE)))
    assert SpeakerEncoder(str(ecapa), RUNTIME).embed(VOICE) == pytest.approx(expected, abs=1e-5)


@torch.inference_mode()
def test_a_batch_of_clips_equals_one_by_one(encoder):
    clips = [VOICE, VOICE[:9000] + create_noise(9000 / 16_000, 0.05), VOICE[:23_800]]
    expected = torch.cat([encoder._model.embed_clips([clip]) for clip in clips])
    torch.testing.assert_close(encoder._model.embed_clips(clips), expected)


def test_speechbrain_has_no_global_side_effects(ecapa):
    SpeakerEncoder(str(ecapa), RUNTIME)
    assert not torch.backends.cuda.matmul.allow_tf32
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("speechbrain")]
    assert not any(hasattr(module, "__absent__") for module in modules)


def test_wavlm_equals_the_network_that_was_saved(wavlm):
    directory, network = wavlm
    expected = normalize_embedding(network(torch.from_numpy(VOICE)[None]).embeddings)
    assert SpeakerEncoder(str(directory), RUNTIME).embed(VOICE) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seconds", [0.1, 0.33, 1.6, 2.37])
def test_any_length_gives_a_unit_vector(encoder, seconds):
    assert np.linalg.norm(encoder.embed(create_harmonic_tone(140, seconds))) == pytest.approx(1, abs=1e-5)


def test_a_voice_does_not_depend_on_what_other_threads_embed(encoder):
    waveforms = [VOICE, create_harmonic_tone(300, 0.7), create_noise(1.0)] * 2
    with ThreadPoolExecutor(6) as pool:
        concurrent = np.stack(list(pool.map(encoder.embed, waveforms)))
    assert concurrent == pytest.approx(
        np.stack([encoder.embed(waveform) for waveform in waveforms]), abs=1e-5
    )


@pytest.mark.parametrize(
    ("samples", "code"),
    [
        (create_silence(0), "short_audio"),
        (create_harmonic_tone(140, 0.05), "short_audio"),
        (create_silence(1), "silent_audio"),
        (create_silence(1) + 0.2, "silent_audio"),
        (create_silence(1) + np.nan, "bad_audio"),
    ],
)
def test_audio_without_a_voice_is_rejected(encoder, samples, code):
    with pytest.raises(RecordError) as caught:
        encoder.embed(samples)
    assert caught.value.code == code


def test_minutes_of_silence_do_not_change_an_embedding():
    encoder = SpeakerEncoder(None, RUNTIME)
    long = np.concatenate([create_silence(100), VOICE, create_silence(100)])
    assert encoder.embed(long) @ encoder.embed(VOICE) > 0.9


def test_the_description_states_the_precision_that_is_used():
    description = SpeakerEncoder(None, Runtime.choose("light", "cpu", "bfloat16")).description
    assert (description["model"], description["precision"]) == ("resemblyzer", "float32")


def test_a_model_for_another_job_is_rejected():
    with pytest.raises(UsageError, match="not for speaker"):
        SpeakerEncoder("whisper-tiny", RUNTIME)


@pytest.mark.parametrize("weights", ["embedding_model.ckpt", "pytorch_model.bin", "pretrained.pt"])
def test_a_checkpoint_with_pickled_code_is_rejected(weights, ecapa, wavlm, tmp_path):
    if source := {"embedding_model.ckpt": ecapa, "pytorch_model.bin": wavlm[0]}.get(weights):
        shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    torch.save({"model_state": FileCreatingPickle(tmp_path / "ran")}, tmp_path / weights)
    with pytest.raises(UnavailableError, match="could run code"):
        SpeakerEncoder(str(tmp_path), RUNTIME)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bands: 24", "bands: !apply:os.mkdir [{ran}]", "could run code"),
        ("bands: 24", "bands: !!python/object/apply:os.mkdir [{ran}]", "not plain YAML"),
        ("bands: 24", "bands: !ref <bands>", "cannot be loaded"),
        ("ECAPA_TDNN.ECAPA_TDNN", "Xvector.Xvector", "not SpeechBrain's ECAPA_TDNN"),
        ("n_mels:", "sample_rate: 8000\n    n_mels:", "16000 Hz"),
        ("norm_type: sentence", "norm_type: global", "statistics of a corpus"),
        ("lin_neurons: 12", "lin_neurons: 13", "cannot be loaded"),
    ],
)
def test_hyperparameters_are_only_data(old, new, message, ecapa, tmp_path):
    settings = shutil.copytree(ecapa, tmp_path / "model") / "hyperparams.yaml"
    settings.write_text(settings.read_text().replace(old, new.format(ran=tmp_path / "ran")))
    with pytest.raises(UnavailableError, match=message):
        SpeakerEncoder(str(settings.parent), RUNTIME)
    assert not (tmp_path / "ran").exists()


def test_wavlm_loads_from_the_legacy_container(wavlm, tmp_path):
    weights = shutil.copytree(wavlm[0], tmp_path / "model") / "pytorch_model.bin"
    torch.save(torch.load(weights), weights, _use_new_zipfile_serialization=False)
    actual, expected = (
        SpeakerEncoder(str(path), RUNTIME).embed(create_harmonic_tone(150, 1))
        for path in (weights.parent, wavlm[0])
    )
    np.testing.assert_array_equal(actual, expected)


def test_wavlm_without_its_speaker_head_is_rejected(wavlm, tmp_path):
    directory, network = wavlm
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    torch.save(network.wavlm.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(UnavailableError, match="is not an x-vector model: it lacks"):
        SpeakerEncoder(str(tmp_path), RUNTIME)


def test_cloned_voices_resemble_their_prompts_and_not_other_peoples():
    encoder = SpeakerEncoder(None, RUNTIME)
    anchors = read_records(get_shared_path("data/anchors/manifest.jsonl"))
    clones = [record for record in anchors if (record["task"], record["system"]) == ("tts", "lemas-tts")]
    voices, prompts = (
        np.stack([encoder.embed(read_mono(r[key])) for r in clones]) for key in ("audio", "prompt")
    )
    similarity = voices @ prompts.T
    assert similarity.diagonal().mean() == pytest.approx(0.88, abs=0.02)
    assert np.median(similarity) < 0.6
