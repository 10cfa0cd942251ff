"""Benchmarks of the separation and singing models for the `cuda` table."""

import shutil
from itertools import chain
from unittest.mock import patch

import numpy as np
import torch

from benchmarks import accelerator_peers as peers
from benchmarks.accelerator_case import KITS, ModelBenchmark, generate_noise
from lemas_tools.audio.read import Audio
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.write import write_audio
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.rmvpe.loader import RmvpeTracker
from lemas_tools.models.roformer.loader import load_roformer
from lemas_tools.models.rosvot import features
from lemas_tools.models.rosvot.loader import RosvotTranscriber
from lemas_tools.models.rosvot.notes import create_word_grid
from lemas_tools.models.soulx import audio
from lemas_tools.models.soulx.loader import SoulxCheckpoint
from lemas_tools.runner.threads import map_in_order
from lemas_tools.separation.roformer import RoformerPass
from lemas_tools.singing.full import SoulxSinger
from lemas_tools.singing.full_decoder import DecoderInput
from lemas_tools.synthesis.schedules import FlowSampling
from support.kits import standin
from support.singing_baseline import BaselineSampler
from support.standins import separation, singing, transcription

_SONG_SAMPLE_RATE = 44_100


class SeparationBenchmark(ModelBenchmark):
    description = "The lead-vocal RoFormer on 120 s of stereo, in overlapping chunks"

    @staticmethod
    def write(directory, size):
        if size == "tiny":
            separation.write_tiny_roformer("karaoke", directory)
            return
        standin.write(KITS / "mel-roformer/karaoke.full.layout.json", directory / "model.ckpt")
        shutil.copyfile(KITS / "mel-roformer/karaoke.full.yaml", directory / "config.yaml")

    def load(self):
        self._files = fetch_model(str(self.directory))
        self._model = load_roformer(self._files, self.runtime.hardware)
        self.blocks = list(chain.from_iterable(self._model.network.layers))
        with patch("lemas_tools.separation.roformer.load_roformer", return_value=self._model):
            self._separate = RoformerPass(self._files, self.runtime, "separate")

    def create_commands(self):
        (songs := self.directory / "songs").mkdir()
        for seconds in range(120, 300, 30):
            write_audio(
                songs / f"{seconds}.wav",
                Audio(generate_noise(seconds * _SONG_SAMPLE_RATE, 2), _SONG_SAMPLE_RATE),
            )
        return {"`separate`, 6 songs": ["separate", songs, "-d", self.directory / "stems", "--no-dereverb"]}

    def create_peer(self):
        return peers.create_separation_peer(self.directory, 120)

    @torch.inference_mode()
    def compute_outputs(self):
        chunks = [generate_noise(40 * self._model.bands.hop, 2, seed=seed) for seed in range(2)]
        return [torch.from_numpy(stem) for stem in self._model.extract(chunks)]

    def run_workload(self):
        blocks = [generate_noise(_SONG_SAMPLE_RATE, 2)] * 120 if self.is_full else [generate_noise(1000, 2)]
        return sum(map(len, self._separate(iter(blocks), _SONG_SAMPLE_RATE, 2))) / _SONG_SAMPLE_RATE


class PitchBenchmark(ModelBenchmark):
    description = "RMVPE on 32 phrases of 4 to 20 s"

    @staticmethod
    def write(directory, size):
        standin.write(
            transcription.get_kit_directory("rmvpe", size) / f"singer.{size}.layout.json",
            directory / "rmvpe.pt",
        )

    def load(self):
        self._tracker = RmvpeTracker(self.directory / "rmvpe.pt", self.runtime)

    def compute_outputs(self):
        network = self._tracker.network
        return [network(network.compute_mel(torch.from_numpy(generate_noise(SPEECH_SAMPLE_RATE // 2)), True))]

    def run_workload(self):
        durations = np.linspace(4, 20, 32) if self.is_full else [0.25, 0.5]
        phrases = [generate_noise(round(seconds * SPEECH_SAMPLE_RATE)) for seconds in durations]
        return sum(map(len, map_in_order(self._tracker.track, phrases, len(phrases)))) / 100


class NotesBenchmark(ModelBenchmark):
    description = "ROSVOT on 17 phrases of 4 to 20 s, given their pitch"
    write = staticmethod(transcription.write_release)

    def load(self):
        self._transcriber = RosvotTranscriber(fetch_model(str(self.directory)), self.runtime)

    def compute_outputs(self):
        return [self._transcriber.network(self._create_phrase(1)[0])]

    def run_workload(self):
        durations = range(4, 21) if self.is_full else [1, 2]
        self._transcriber.predict_segments(list(map(self._create_phrase, durations)))
        return sum(durations)

    def _create_phrase(self, seconds):
        samples = generate_noise(seconds * features.SAMPLE_RATE)
        grid = create_word_grid(2 * seconds * [0.5], len(samples))
        waveform = features.pad_waveform(torch.from_numpy(samples), grid.frame_count)
        return self._transcriber.compute_inputs(waveform, np.linspace(150, 400, 100 * seconds), grid), grid


class SingingBenchmark(ModelBenchmark):
    description = "SoulX-Singer and its vocoder: 10 s after a prompt of 5 s, in 32 guided steps"

    @staticmethod
    def write(directory, size):
        kit = KITS / "soulx-singer"
        singing.write_from_kit(kit, size, directory) if size == "full" else singing.write_tiny(directory)

    def load(self):
        sampling = FlowSampling(steps=32 if self.is_full else 3)
        self._singer = SoulxSinger(fetch_model(str(self.directory)), self.runtime, sampling)
        self.blocks = self._singer.decoder.velocity.diff_estimator.layers

    def create_peer(self):
        checkpoint = SoulxCheckpoint(fetch_model(str(self.directory)), "sing", self.runtime.hardware)
        sampler = BaselineSampler(checkpoint.tensors, checkpoint.head_count, "cuda")
        prompt, noise = torch.randn(750, audio.BAND_COUNT).cuda().split([250, 500])
        features = torch.randn(750, checkpoint.pitch_table.shape[1]).cuda()

        def sing():
            return (
                self._singer.decoder.vocoder(sampler(prompt, features, noise, 32)[None]).cpu().shape[1]
                / audio.SAMPLE_RATE
            )

        return peers.Peer("Plain float32", sing)

    def compute_outputs(self):
        singer, voice, decoder = self._singer, self._create_voice(0.5), self._singer.decoder
        tokens, token_indices, bins = singer.build_inputs(
            voice, singing.create_scale_segment(0.5), "score", 0
        )
        segment = DecoderInput(voice.mel, singer.encoder(tokens)[token_indices], bins, 0)
        return *decoder.sampler([decoder.build_flow(segment)]), decoder.vocoder(voice.mel[None])

    def run_workload(self):
        prompt_seconds, seconds = (5, 10) if self.is_full else (0.5, 0.5)
        waveform = self._singer.sing(
            self._create_voice(prompt_seconds), singing.create_scale_segment(seconds), "score", 0, 0
        )
        return len(waveform) / audio.SAMPLE_RATE

    def _create_voice(self, seconds):
        return self._singer.encode_prompt(
            generate_noise(round(seconds * audio.SAMPLE_RATE)), singing.create_scale_segment(seconds)
        )
