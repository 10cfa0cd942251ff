"""The training benchmark of the `cuda` table."""

from types import SimpleNamespace

import msgspec
import numpy as np
import torch
from torch.nn import functional

from benchmarks import accelerator_peers as peers
from benchmarks.accelerator_case import ModelBenchmark, generate_noise
from benchmarks.accelerator_speech import SynthesisBenchmark
from lemas_tools.models.fetch import fetch_model
from lemas_tools.networks import tts_mel
from lemas_tools.training.batches import map_tensors
from lemas_tools.training.distributed import DistributedContext
from lemas_tools.training.objective import BatchItem, Example
from lemas_tools.training.train_step import Trainer
from lemas_tools.training.tts.config import PRESETS
from lemas_tools.training.tts.objective import TtsObjective


class TrainingBenchmark(ModelBenchmark):
    """With learning rate and beta1 zero, weights are constant and Adam's first moment is the gradient."""

    batch_size, frame_count, step_count = 16, 750, 8
    description = f"`train tts`: LEMAS-TTS on batches of {batch_size} clips of 8 s"
    write = staticmethod(SynthesisBenchmark.write)

    def load(self):
        hardware = self.runtime.hardware
        hardware = hardware.with_float32() if hardware.precision == "int8" else hardware
        base = fetch_model(str(self.directory), "synth")
        config = msgspec.structs.replace(PRESETS["base"], betas=(0, 0.98))
        self._objective = TtsObjective(config, base, hardware.with_float32())
        torch.manual_seed(0)
        initial = self._objective.create_model(SimpleNamespace(symbols={}, languages=["en"]))
        self.trainer = Trainer(self._objective, initial, DistributedContext(hardware))
        self.blocks, self._symbols = initial.blocks, initial.vocabulary
        # The rows of a real batch differ in length by up to 2 %.
        lengths = [self.frame_count - row % 16 for row in range(self.batch_size)]
        self.batch = self.create_batch(lengths if self.is_full else [30, 29])

    def create_batch(self, lengths):
        items = []
        for row, length in enumerate(lengths):
            mel, symbols = (
                8 * generate_noise(length, tts_mel.BAND_COUNT, seed=row),
                self._symbols[: length // 6],
            )
            example = Example(length, {"mel": mel}, symbols, "en", index=row, id=str(row), speaker="")
            items.append(BatchItem(example, length, np.random.default_rng(row)))
        batch = self._objective.collate(items, None, 0)
        return (
            map_tensors(torch.Tensor.pin_memory, batch)
            if self.runtime.hardware.device.type == "cuda"
            else batch
        )

    def create_peer(self):
        return peers.create_training_peer(self.batch_size, self.frame_count, self.step_count)

    @torch.enable_grad()
    def compute_outputs(self):
        loss = self.trainer.step([self.create_batch([60, 45, 50])], 0.0).wait().loss.total
        moments = self.trainer.optimizer.gather_state()["moments"].values()
        gradient = torch.cat([state["exp_avg"].flatten()[::101] for state in moments])
        return torch.tensor(loss), functional.normalize(gradient, dim=0)

    @torch.enable_grad()
    def run_workload(self):
        steps = [self.trainer.step([self.batch], 0.0) for _ in range(self.step_count)]
        steps[-1].wait()
        return self.step_count * sum(self.batch.lengths) * tts_mel.HOP / tts_mel.SAMPLE_RATE
