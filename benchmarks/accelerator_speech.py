"""Benchmarks of the speech models for the `cuda` table."""

from unittest.mock import patch

import numpy as np
import torch
from torch.nn import functional

from benchmarks import accelerator_peers as peers
from benchmarks import codec_decoding
from benchmarks.accelerator_case import KITS, ModelBenchmark, generate_integers, generate_noise
from benchmarks.synth_speed import TEXTS
from lemas_tools import Align, read_records, write_records
from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from lemas_tools.editing.codec.decoder import SpanDecoder
from lemas_tools.editing.codec.editor import CodecEditor, get_special_tokens
from lemas_tools.editing.codec.sampling import TokenSampling
from lemas_tools.model_check import espeak
from lemas_tools.models.checkpoint import read_tensors
from lemas_tools.models.codec_editor.loader import read_codec_checkpoint
from lemas_tools.models.codec_editor.network import load_codec_transformer
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.kokoro import decoder
from lemas_tools.models.kokoro.loader import load_networks
from lemas_tools.models.wav2vec2.loader import load_ctc
from lemas_tools.models.whisper.network import WINDOW_SAMPLES
from lemas_tools.models.whisper.recognizer import WhisperRecognizer, load_whisper
from lemas_tools.networks import tts_mel
from lemas_tools.networks.flow import create_seeded_noise
from lemas_tools.runner.threads import map_in_order
from lemas_tools.synthesis.full import FullEngine, FullOptions
from lemas_tools.synthesis.infill import InfillRequest
from lemas_tools.synthesis.schedules import FlowSampling
from support.standins.editing import write_editor
from support.standins.speech import write_kokoro, write_mms, write_tiny_mms, write_whisper
from support.standins.synthesis import write_from_kit, write_tiny


class AlignmentBenchmark(ModelBenchmark):
    description = "`Align` on 2,000 clips of 4 to 11 s, from FLAC files to records"

    @staticmethod
    def write(directory, size):
        write_mms(KITS / "mms-aligner", size, directory) if size == "full" else write_tiny_mms(directory)
        clips = []
        for index, text in enumerate(f"{first} {second}" for first in TEXTS for second in TEXTS):
            write_audio(
                file := directory / f"{index}.flac",
                Audio(espeak.synthesize_speech(text)[:, None], espeak.SAMPLE_RATE),
            )
            clips.append({"audio": str(file), "lang": "en", "text": text})
        write_records(125 * clips if size == "full" else clips[:2], directory / "clips.jsonl")

    def load(self):
        self._model = load_ctc(fetch_model(str(self.directory)), self.runtime.hardware)
        self.blocks = self._model.blocks
        with patch("lemas_tools.stages.align.load_ctc", return_value=self._model):
            self._stage = Align(model=str(self.directory), **_get_stage_options(self.runtime))

    def create_commands(self):
        clips = list(read_records(self.directory / "clips.jsonl"))
        write_records(10 * clips, large_manifest := self.directory / "many.jsonl")
        return {
            "`align`, 2,000 clips": ["align", self.directory / "clips.jsonl"],
            "`align --devices 0`, 20,000 clips": ["align", large_manifest, "--devices", 0],
        }

    def create_peer(self):
        return peers.create_alignment_peer(
            self.directory, list(read_records(self.directory / "clips.jsonl"))[:80]
        )

    @torch.inference_mode()
    def compute_outputs(self):
        return self._model.compute_logits([generate_noise(24_000), generate_noise(9_000, seed=1)])

    def run_workload(self):
        aligned = list(self._stage(read_records(self.directory / "clips.jsonl")))
        if failures := [record["error"] for record in aligned if "error" in record]:
            raise RuntimeError(failures[0]["message"])
        return sum(record["duration"] for record in aligned)


class RecognitionBenchmark(ModelBenchmark):
    description = "Whisper large-v3 on 128 windows of 30 s, and 100 tokens for each"
    write = staticmethod(write_whisper)

    def load(self):
        self._network = load_whisper(self.directory, self.runtime.hardware)
        self.blocks = [*self._network.encoder.layers, *self._network.decoder.layers]
        with patch("lemas_tools.models.whisper.recognizer.load_whisper", return_value=self._network):
            self._recognizer = WhisperRecognizer(fetch_model(str(self.directory)), self.runtime)

    def create_peer(self):
        return peers.create_whisper_peer(self.directory, 32, 100)

    @torch.inference_mode()
    def compute_outputs(self):
        encoder, decoder = self._network.encoder, self._network.decoder
        states, _ = encoder(encoder.compute_log_mel(torch.from_numpy(generate_noise(1, WINDOW_SAMPLES))))
        cache, indices = decoder.create_cache(1, states, None), torch.arange(3).to(states.device)[:, None]
        decoder.store_audio(cache, indices[0], states)
        return [decoder(index, index, cache, 448)[:, :1000] for index in indices]

    def run_workload(self):
        window_count, token_count = (128, 100) if self.is_full else (2, 2)
        windows = window_count * [generate_noise(WINDOW_SAMPLES)]
        # Random weights emit no end token and may loop, so the patched loop test fixes the token count.
        with patch(
            "lemas_tools.models.whisper.decoding.truncate_loop", lambda tokens: len(tokens) == token_count
        ):
            transcripts = map_in_order(
                lambda window: self._recognizer.transcribe([window], "en"), windows, window_count
            )
            return 30 * len(list(transcripts))


class SynthesisBenchmark(ModelBenchmark):
    description = "LEMAS-TTS and Vocos: 10 s after a prompt of 5 s, in 32 guided steps"

    @staticmethod
    def write(directory, size):
        write_from_kit(KITS, "grl", size, directory) if size == "full" else write_tiny(directory)

    def load(self):
        options = FullOptions(FlowSampling(steps=32 if self.is_full else 3))
        self._infiller = FullEngine(
            fetch_model(str(self.directory), "synth"), self.runtime, options
        ).infiller()
        self.blocks = self._infiller.dit.transformer_blocks

    def create_peer(self):
        return peers.create_synthesis_peer(5, [10])

    def compute_outputs(self):
        reference, mel = self._generate_mel(0.3, 0.7)
        return mel[len(reference.mel) :], torch.from_numpy(self._infiller.vocode(reference.mel, reference))

    def run_workload(self):
        return self._synthesize(*(5, 10) if self.is_full else (0.3, 0.7))

    def _synthesize(self, prompt_seconds, seconds):
        reference, mel = self._generate_mel(prompt_seconds, seconds)
        return len(self._infiller.vocode(mel[len(reference.mel) :], reference)) / tts_mel.SAMPLE_RATE

    def _generate_mel(self, prompt_seconds, seconds):
        reference = self._infiller.extract_features(
            generate_noise(round(prompt_seconds * tts_mel.SAMPLE_RATE)), tts_mel.SAMPLE_RATE
        )
        frame_count = round((prompt_seconds + seconds) * tts_mel.SAMPLE_RATE / tts_mel.HOP)
        ids = generate_integers(100, frame_count // 6).tolist()
        return reference, self._infiller.fill(
            InfillRequest(reference, ids, create_seeded_noise(frame_count, tts_mel.BAND_COUNT, 0))
        )


class BatchSynthesisBenchmark(SynthesisBenchmark):
    description = "The same for 32 sentences of 3 to 12 s"
    durations = np.linspace(3, 12, 32).tolist()

    def create_commands(self):
        write_audio(
            prompt := self.directory / "prompt.wav",
            Audio(espeak.synthesize_speech(TEXTS[0])[:, None], espeak.SAMPLE_RATE),
        )
        lines = 6 * [{"text": f"{first} {second}", "lang": "en"} for first in TEXTS for second in TEXTS]
        write_records(lines, manifest := self.directory / "lines.jsonl")
        options = [
            "--prompt",
            prompt,
            "--prompt-text",
            TEXTS[0],
            "--prompt-lang",
            "en",
            "--steps",
            32,
            "--no-check",
        ]
        return {"`synth`, 96 lines": ["synth", manifest, "-d", self.directory / "out", *options]}

    def create_peer(self):
        return peers.create_synthesis_peer(5, self.durations[2::9])

    def run_workload(self):
        prompt_seconds, durations = (5, self.durations) if self.is_full else (0.3, [0.3, 0.7])
        return sum(
            map_in_order(lambda seconds: self._synthesize(prompt_seconds, seconds), durations, len(durations))
        )


class CodecEditingBenchmark(ModelBenchmark):
    """The sampling noise forces the tokens, so the last step's logits are comparable across devices."""

    description = "LEMAS-Edit: 96 graphed steps after a prompt of 10 s"
    write = staticmethod(write_editor)

    def load(self):
        checkpoint = read_codec_checkpoint(fetch_model(str(self.directory), "edit"))
        self._code_count, tokens = checkpoint.codebook_size, get_special_tokens(checkpoint)
        suppressed_bias = checkpoint.tensors["predict_layer.0.2.bias"].index_fill(
            0, torch.tensor(tokens.eog), -1e3
        )
        tensors = {**checkpoint.tensors, "predict_layer.0.2.bias": suppressed_bias}
        self._network = network = load_codec_transformer(
            tensors, checkpoint.head_count, self.runtime.hardware
        )
        self._decoder = SpanDecoder(network, tokens, TokenSampling(top_p=1), self.runtime)
        self.blocks, self._tensors = network.decoder.layers, tensors
        self._last_logits = torch.zeros(
            1,
            1,
            network.config.codebook_count,
            network.config.class_count,
            device=self.runtime.hardware.device,
        )
        compute_logits = network.compute_logits
        network.compute_logits = lambda hidden: self._last_logits.copy_(compute_logits(hidden))

    def create_peer(self):
        hardware = self.runtime.hardware.with_float32()
        network = load_codec_transformer(self._tensors, codec_decoding.HEAD_COUNT, hardware)

        def decode():
            codec_decoding.decode_baseline(network, codec_decoding.create_request(0, 96))
            return 96 / CodecEditor.FRAME_RATE

        return peers.Peer("Plain float32", decode)

    def compute_outputs(self):
        self._fill(40, 8)
        return [self._last_logits[..., : self._code_count].clone()]

    def run_workload(self):
        return self._fill(*(500, 96) if self.is_full else (40, 8)) / CodecEditor.FRAME_RATE

    def _fill(self, frame_count, step_count):
        codebook_count, class_count = self._network.config.codebook_count, self._network.config.class_count

        def create_sampling_noise(_, count):
            return (
                1e-30
                ** functional.one_hot(
                    generate_integers(self._code_count, count, codebook_count), class_count
                ).float()
            )

        text, codes = (
            generate_integers(self._network.config.symbol_count, frame_count // 4),
            generate_integers(self._code_count, codebook_count, frame_count),
        )
        (gap,) = self._decoder.fill(
            text,
            codes,
            [(frame_count // 2, frame_count // 2 + 5)],
            1.5,
            lambda *_: step_count - 1,
            create_sampling_noise,
        )
        return len(gap.columns)


class KokoroBenchmark(ModelBenchmark):
    description = "Kokoro: a sentence of 10 s"
    write = staticmethod(lambda directory, _: write_kokoro(directory))

    def load(self):
        self._albert, self._prosody, self._decoder = load_networks(
            read_tensors(self.directory), self.runtime.hardware
        )

    def compute_outputs(self):
        """Return prosody and the mel spectrum: the waveform's phase is too sensitive to rounding."""
        *prosody, waveform = self._synthesize(10 if self.is_full else 1)
        return *prosody, tts_mel.compute_log_mel(waveform).exp()

    def run_workload(self):
        return len(self._synthesize(100 if self.is_full else 1)[-1]) / decoder.SAMPLE_RATE

    def _synthesize(self, symbol_count):
        frame_count = 4 * symbol_count
        curves = torch.stack([torch.linspace(120, 200, 2 * frame_count), torch.ones(2 * frame_count)])
        style, excitation_noise = (
            torch.from_numpy(generate_noise(count)) for count in (128, frame_count * decoder.HOP)
        )
        inputs = (
            generate_integers(100, symbol_count),
            torch.arange(frame_count) // 4,
            curves,
            style,
            excitation_noise,
        )
        ids, token_indices, curves, style, excitation_noise = (
            x.to(self.runtime.hardware.device) for x in inputs
        )
        lengths, states = self._prosody.predict_durations(self._albert(ids), style)
        waveform = self._decoder(ids, token_indices, curves, style, excitation_noise).cpu()
        return lengths, self._prosody.predict_curves(states[token_indices], style), waveform


def _get_stage_options(runtime):
    hardware = runtime.hardware
    return {"tier": runtime.tier, "device": str(hardware.device), "precision": hardware.precision}
