"""Predict the mean opinion score of a recording with SingMOS-Pro, Sheet or UTMOS."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import torch

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.windows import WindowPlan
from lemas_tools.models.checkpoint import read_checkpoint, translate_load_errors
from lemas_tools.models.fairseq_backbone import load_backbone
from lemas_tools.models.metric_support import MIN_SAMPLE_COUNT, create_float32_runtime, iterate_windows
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.ssl_mos.network import OpinionHead
from lemas_tools.networks.loading import StateDict, load_network, select_prefix

# The authors score a clip whole. Attention is quadratic, so longer audio is split.
_WINDOW_PLAN = WindowPlan(max_length=60 * SPEECH_SAMPLE_RATE, context_length=0, hop_length=320)


class _Layout(NamedTuple):
    """The tensor names of one released checkpoint."""

    backbone: str
    head_modules: dict[str, str]
    """For each submodule of `OpinionHead`, its name in the checkpoint."""
    condition_rows: tuple[tuple[str, int], ...] = ()
    """The embedding tables of the domain and the listener, each with the row that inference uses."""


_LAYOUTS = {
    "singmos": [
        _Layout(
            "ssl_model.ssl_model.upstream.model",
            {"hidden": "decoder.net.0", "output": "decoder.net.3"},
            (("domain_emb.weight", 1),),
        )
    ],
    "sheet": [
        _Layout("ssl_model.upstream.model", {"hidden": "mean_net_dnn.net.0", "output": "mean_net_dnn.net.3"})
    ],
    "utmos": [
        _Layout(  # the conversion in tarepan/SpeechMOS
            "wav2vec2",
            {"lstm": "blstm", "hidden": "projection.0", "output": "projection.2"},
            (("domain_emb", 0), ("judge_emb", 0)),
        ),
        _Layout(  # the authors' Lightning checkpoint
            "feature_extractors.0.ssl_model",
            {
                "lstm": "output_layers.0.decoder_rnn",
                "hidden": "output_layers.1.net.0",
                "output": "output_layers.1.net.3",
            },
            (("feature_extractors.1.embedding.weight", 0), ("output_layers.0.judge_embedding.weight", 288)),
        ),
    ],
}


class OpinionModel:
    def __init__(self, job: str, name: str | None, runtime: Runtime) -> None:
        """`job` is `singmos`, `sheet` or `utmos`. `name` replaces the released checkpoint."""
        runtime = create_float32_runtime(runtime)
        self.files = runtime.fetch(job, name or job)
        self.description = runtime.describe(self.files)
        self._pads_frames = job != "utmos"
        with translate_load_errors(self.files.name, f"a {job} model"):
            # Sheet's checkpoint has a suffix that a search of the directory does not accept.
            path = None if self.files.named_paths else next(self.files.directory.glob("*.pkl"), None)
            content = read_checkpoint(path if path and job == "sheet" else self.files.get_weights_path())
            backbone, head = _split_checkpoint(content, _LAYOUTS[job])
            self._backbone = load_backbone(backbone, runtime.hardware)
            self._head = load_network(partial(OpinionHead, head), head, runtime.hardware)
        # One window at a time even on an accelerator, since the authors' mean over frames has no mask.
        self._batcher = runtime.create_batcher(self._score_windows, lambda _: 1, 0)

    def score(self, samples: Samples) -> float:
        """Return the mean opinion score of 16 kHz audio: the mean over its frames."""
        require_sound(samples, MIN_SAMPLE_COUNT)
        windows = [window.samples for window in iterate_windows(samples, _WINDOW_PLAN)]
        return fmean(list(self._batcher.map(windows)), list(map(len, windows)))

    def _score_windows(self, windows: Sequence[Samples]) -> list[float]:
        return [self._score_window(window) for window in windows]

    def _score_window(self, window: Samples) -> float:
        scores = self._head(self._backbone.compute_features(window))
        if self._pads_frames:  # s3prl repeats the last frame up to one frame for each started hop
            padding_count = math.ceil(len(window) / self._backbone.config.hop) - len(scores)
            scores = torch.cat([scores, scores[-1:].expand(padding_count)])
        return scores.mean().item()


def _split_checkpoint(content: dict[str, Any], layouts: list[_Layout]) -> tuple[StateDict, StateDict]:
    """Return the tensors of the backbone and those of `OpinionHead`."""
    tensors = content.get("state_dict", content)
    for layout in layouts:
        if backbone := select_prefix(tensors, f"{layout.backbone}."):
            head = {
                f"{module}.{name}": tensor
                for module, stored_module in layout.head_modules.items()
                for name, tensor in select_prefix(tensors, f"{stored_module}.").items()
            }
            rows = [tensors[name][index] for name, index in layout.condition_rows]
            return backbone, head | {"condition": torch.cat([torch.empty(0), *rows])}
    raise KeyError(f"{layouts[0].backbone}.*")
