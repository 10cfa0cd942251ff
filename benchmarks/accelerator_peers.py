"""Third-party implementations of the `cuda` workloads, with their default GPU settings."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest.mock import MagicMock

import soundfile
import soxr
import torch
import torchaudio
import yaml
from torch import Tensor

_PACKAGE_DIRECTORY = Path(__file__).parents[1] / "build" / "peers" / "cuda"
# Only what their networks import. Their other dependencies would replace torch.
_PACKAGES = (
    "f5-tts==1.1.22 vocos==0.1.0 x-transformers assoc-scan torch-einops-utils einx einops frozendict loguru "
    "torchdiffeq bs-roformer==0.3.10 rotary-embedding-torch==0.6.5 beartype"
)
sys.path.append(str(_PACKAGE_DIRECTORY))


class Peer(NamedTuple):
    name: str
    run: Callable[[], float]
    """Runs the workload, synchronizes with the device, and returns the seconds of audio."""


def install_peers() -> None:
    if not (find_spec("f5_tts") and find_spec("bs_roformer")):
        options = "--quiet", "--no-deps", "--target", _PACKAGE_DIRECTORY
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *_PACKAGES.split()], check=True)


def create_alignment_peer(directory: Path, clips: Sequence[dict]) -> Peer:
    from transformers import Wav2Vec2ForCTC

    model = Wav2Vec2ForCTC.from_pretrained(directory, dtype=torch.float16).cuda()

    def align_clip(clip: dict) -> float:
        samples, sample_rate = soundfile.read(clip["audio"], dtype="float32")
        waveform = torch.from_numpy(soxr.resample(samples, sample_rate, 16_000))[None].cuda().half()
        letters = torch.tensor([[4 + ord(letter) % 26 for letter in filter(str.isalpha, clip["text"])]])
        torchaudio.functional.forced_align(model(waveform).logits.float().log_softmax(2).cpu(), letters)
        return len(samples) / sample_rate

    return Peer("transformers in float16 and `forced_align`", lambda: sum(map(align_clip, clips)))


def create_whisper_peer(directory: Path, window_count: int, token_count: int) -> Peer:
    """Return a peer with precomputed features and no logits processors, both of which favour it."""
    from transformers import WhisperForConditionalGeneration

    model = WhisperForConditionalGeneration.from_pretrained(directory, dtype=torch.float16).cuda()
    features = torch.randn(window_count, model.config.num_mel_bins, 3000, dtype=torch.float16).cuda()

    def transcribe() -> float:
        inputs = {"encoder_outputs": model.get_encoder()(features), "use_cache": True}
        tokens = torch.zeros(window_count, 1, dtype=torch.int64)
        for _ in range(token_count):
            output = model(decoder_input_ids=tokens.cuda(), **inputs)
            inputs["past_key_values"], tokens = output.past_key_values, output.logits.argmax(2).cpu()
        return 30 * window_count

    return Peer(f"transformers in float16, batch of {window_count}", transcribe)


def build_f5_model() -> torch.nn.Module:
    """Return F5-TTS v1 Base, which has the sizes of LEMAS-TTS, with random weights."""
    sys.modules |= dict.fromkeys(
        ("librosa", "librosa.filters", "encodec", "f5_tts.model.trainer"), MagicMock()
    )
    from f5_tts.model import CFM, DiT

    sizes = {"dim": 1024, "depth": 22, "heads": 16, "ff_mult": 2, "text_dim": 512, "conv_layers": 4}
    with torch.device("cuda"):
        model = CFM(DiT(**sizes, text_num_embeds=256, mel_dim=100)).cuda()
    for parameter in model.parameters():
        parameter.data.add_(0.01 * torch.randn_like(parameter))  # zeros would multiply faster
    return model


def create_synthesis_peer(prompt_seconds: float, durations: Sequence[float]) -> Peer:
    """Return a peer that synthesizes one sentence at a time, as the f5-tts command does."""
    model = build_f5_model().half().eval()
    from vocos.heads import ISTFTHead
    from vocos.models import VocosBackbone

    vocoder = torch.nn.Sequential(
        VocosBackbone(100, 512, 1536, 8), ISTFTHead(512, 1024, 256, "center")
    ).cuda()
    prompt = 0.1 * torch.randn(1, round(24_000 * prompt_seconds)).cuda()

    def synthesize(seconds: float) -> float:
        frame_count = round((prompt_seconds + seconds) * 24_000 / 256)
        text = torch.randint(100, (1, frame_count // 6)).cuda()
        mel, _ = model.sample(prompt, text, frame_count, steps=32, cfg_strength=2, sway_sampling_coef=-1)
        return vocoder(mel[:, prompt.shape[1] // 256 :].float().mT).cpu().shape[1] / 24_000

    return Peer("`f5-tts` in float16", lambda: sum(map(synthesize, durations)))


def create_training_peer(batch_size: int, frame_count: int, step_count: int) -> Peer:
    """Return a peer that trains without its EMA, which favours it."""
    model = build_f5_model().train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    mel = torch.randn(batch_size, frame_count, 100).cuda()
    text, lengths = (
        torch.randint(100, (batch_size, frame_count // 6)).cuda(),
        torch.full([batch_size], frame_count).cuda(),
    )

    @torch.enable_grad()
    def train() -> float:
        for _ in range(step_count):
            with torch.autocast("cuda", torch.bfloat16):
                loss, *_ = model(mel, text=text, lens=lengths)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
        torch.cuda.synchronize()
        return step_count * batch_size * frame_count * 256 / 24_000

    return Peer("`f5-tts` under bfloat16 autocast", train)


def create_separation_peer(directory: Path, seconds: float) -> Peer:
    """Return a peer that runs only the network, on as many chunks as the configured overlap needs."""

    def compute_mel_filters(sr: int, n_fft: int, n_mels: int):
        return torchaudio.functional.melscale_fbanks(
            n_fft // 2 + 1, 0, sr / 2, n_mels, sr, "slaney", "slaney"
        ).T.numpy()

    sys.modules["librosa"] = MagicMock(**{"filters.mel": compute_mel_filters})
    from bs_roformer import MelBandRoformer

    config = yaml.full_load((directory / "config.yaml").read_text())
    model = MelBandRoformer(**config["model"]).cuda().eval()
    chunk_size, inference = config["audio"]["chunk_size"], config["inference"]
    chunks: Tensor = 0.1 * torch.randn(
        int(inference["num_overlap"] * seconds * 44_100 / chunk_size) + 1, 2, chunk_size
    )

    @torch.autocast("cuda", torch.float16)
    def separate() -> float:
        for batch in chunks.split(inference.get("batch_size", 1)):
            model(batch.cuda()).cpu()
        return seconds

    return Peer("`bs-roformer` under float16 autocast", separate)
