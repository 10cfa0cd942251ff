"""A small objective that uses all of the interface. As a program, it is `lemas` with the toy as `tts`."""

import os
import signal
import sys
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.models.run_directory import read_run
from lemas_tools.networks.layers import Linear
from lemas_tools.records.schema import get_audio_span
from lemas_tools.training import objective
from lemas_tools.training.initialization import find_unseen_symbols, insert_rows
from lemas_tools.training.objective import Batch, Features, InitialModel

BANDS = 8
FLOOR = 0.1


class Config(objective.Config, frozen=True, kw_only=True):
    width: int = 16
    second_stage: int = 12
    poison: str = ""
    """Examples whose id starts with it give a loss of NaN."""


class Inputs(NamedTuple):
    clean: Tensor
    noise: Tensor
    valid_mask: Tensor
    symbol: Tensor
    is_adversarial: Tensor


class ToyModel(nn.Module):
    def __init__(self, symbol_count, width):
        super().__init__()
        self.embed = nn.Embedding(symbol_count, width)
        nn.init.normal_(self.embed.weight, std=0.3)
        self.up = Linear(BANDS, width, kernel_size=1, deviation=0.3)
        self.down = Linear(width, BANDS, bias=False, deviation=0.3)
        self.gain = nn.Parameter(torch.ones(1))
        self.add_module("critic", Linear(BANDS, 2, bias=False, deviation=0.3))

    def forward(self, x, symbol):
        return self.gain * self.down((self.up(x) + self.embed(symbol)).tanh()) + FLOOR


class Toy(objective.Objective):
    job = "synth"
    presets = dict.fromkeys(
        ("tiny", "small"), Config(steps=20, batch_frames=400, learning_rate=0.01, save_every=5, samples=1)
    )
    fine_tuning = {"learning_rate": 0.005}  # noqa: RUF012

    def get_feature_key(self):
        return 1

    def compute_features(self, record):
        frames = read_audio(*get_audio_span(record)).samples.reshape(-1, BANDS)
        return [Features(len(frames), {"x": frames}, list(record["text"]), record.get("lang", ""))]

    def create_model(self, corpus):
        run = self.base and read_run(self.base, "tts")
        base_symbols = run.card.vocabulary if run else []
        vocabulary = [*base_symbols, *(unseen := find_unseen_symbols(corpus, base_symbols))]
        self.ids = {symbol: id_ for id_, symbol in enumerate(vocabulary)}
        model = ToyModel(len(vocabulary), self.config.width)
        if run:
            table = insert_rows(run.tensors["embed.weight"], len(unseen))
            tensors = run.tensors | {"embed.weight": table, "gain": run.tensors["gain"].view(1)}
            model.load_state_dict(tensors, strict=False)
        return InitialModel(
            model,
            blocks=[model.up, model.down],
            frozen_tensors={"floor": torch.full([1], FLOOR)},
            vocabulary=vocabulary,
            statistics={"examples": len(corpus)},
            unseen_symbols=unseen if run else (),
            new_tensor_names=["embed.weight"],
        )

    def get_stage(self, step):
        return int(step >= self.config.second_stage)

    def get_lengths(self, corpus, stage):
        return np.minimum(corpus.frame_counts, 60 if stage else 40)

    def collate(self, items, corpus, stage):
        rows = []
        for example, frame_count, random in items:
            start = random.integers(example.frame_count - frame_count + 1)
            clean = torch.tensor(example.arrays["x"][start : start + frame_count])
            if self.config.poison and example.id.startswith(self.config.poison):
                clean[0, 0] = torch.nan
            noise = torch.from_numpy(0.1 * random.standard_normal(clean.shape, np.float32))
            symbol = torch.tensor([self.ids[example.symbols[0]]])
            is_adversarial = torch.tensor([bool(stage) and random.random() < 0.3])
            rows.append((clean, noise, torch.ones(frame_count, dtype=torch.bool), symbol, is_adversarial))
        inputs = Inputs(*(pad_sequence(column, batch_first=True) for column in zip(*rows, strict=True)))
        counts = dict.fromkeys(("fooling", "critic"), int(inputs.is_adversarial.sum()))
        return Batch(
            inputs, counts | {"error": int(inputs.valid_mask.sum())}, [item.frame_count for item in items]
        )

    def compute_losses(self, model, inputs):
        generated = model(inputs.clean + inputs.noise, inputs.symbol)
        losses = {"error": (generated - inputs.clean)[inputs.valid_mask].square().sum()}
        if (rows := inputs.is_adversarial[:, 0]).any():
            discriminator, fake, real = (
                model.get_submodule("critic"),
                generated[rows, 0],
                inputs.clean[rows, 0],
            )
            losses["fooling"] = (functional.linear(fake, discriminator.weight.detach()) - 1).square().sum()
            losses["critic"] = (
                discriminator(fake.detach()).square().sum() + (discriminator(real) - 1).square().sum()
            )
        return losses

    def get_loss_weights(self):
        return {"fooling": 0.1}

    def generate_samples(self, model, items, corpus):
        """Yield the weights as audio, so that a test can tell which were used."""
        yield items[0].example.id, Audio(model.down.weight.reshape(-1, 1).numpy() / 4, 8000)


class InterruptedToy(Toy):
    """Sends itself the signal in TOY_SIGNAL during its 14th micro-batch."""

    batch_count = 0

    def compute_losses(self, model, inputs):
        self.batch_count += torch.is_grad_enabled()
        if self.batch_count == 14 and "TOY_SIGNAL" in os.environ:
            os.kill(os.getpid(), signal.Signals[os.environ["TOY_SIGNAL"]])
        return super().compute_losses(model, inputs)


OBJECTIVE = InterruptedToy

if __name__ == "__main__":
    from lemas_cli.main import main

    sys.modules["lemas_tools.training.tts"] = sys.modules[__name__]
    main()
