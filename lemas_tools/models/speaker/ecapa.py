"""Load a SpeechBrain ECAPA-TDNN model.

SpeechBrain's loader calls any function that hyperparams.yaml names. Here that file is only read as data,
for the arguments of three fixed classes.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
import yaml
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.checkpoint import read_checkpoint
from lemas_tools.models.speaker.interface import SpeakerModel

HYPERPARAMS_FILE = "hyperparams.yaml"

_MARGIN_FRAMES = 32  # more than the radius of any convolution


class _TaggedValue(NamedTuple):
    """An unevaluated YAML value under a tag such as `!ref` or `!new:package.Class`."""

    tag: str
    value: Any


class _DataOnlyLoader(yaml.SafeLoader):
    def build_tagged_value(self, tag: str, node: yaml.Node) -> _TaggedValue:
        if isinstance(node, yaml.MappingNode):
            return _TaggedValue(tag, self.construct_mapping(node, deep=True))
        return _TaggedValue(tag, node.value if isinstance(node, yaml.ScalarNode) else None)


_DataOnlyLoader.add_multi_constructor("!", _DataOnlyLoader.build_tagged_value)


def import_speechbrain() -> None:
    """Import SpeechBrain without its process-wide side effects."""
    os.environ.setdefault("SB_DISABLE_QUIRKS", "allow_tf32")  # TF32 would apply to every model
    from speechbrain.utils.importutils import LazyModule

    # Its aliases for old module names raise ImportError at any code that iterates over sys.modules.
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), LazyModule):
            del sys.modules[name]


def load_ecapa(directory: Path, device: torch.device) -> SpeakerModel:
    import_speechbrain()
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
    from speechbrain.processing.features import InputNormalization

    settings = _read_settings(directory / HYPERPARAMS_FILE)
    features = _build_module(Fbank, settings, "compute_features")
    normalization = _build_module(InputNormalization, settings, "mean_var_norm")
    network = _build_module(ECAPA_TDNN, settings, "embedding_model")
    if features.compute_STFT.sample_rate != SPEECH_SAMPLE_RATE:
        raise ValueError(
            f"its sample_rate is {features.compute_STFT.sample_rate}, expected {SPEECH_SAMPLE_RATE} Hz"
        )
    if normalization.norm_type == "global":
        raise ValueError(
            "its norm_type is 'global', which uses the statistics of a corpus; expected 'sentence'"
        )
    network.load_state_dict(read_checkpoint(directory / "embedding_model.ckpt"))
    front_end = nn.Sequential(features, normalization).to(device).eval()
    network.to(device).eval()

    def compute_features(waveforms: Samples) -> Tensor:
        return front_end(torch.from_numpy(waveforms).to(device))

    return SpeakerModel(
        lambda clips: _embed_padded(network, [compute_features(clip[None])[0] for clip in clips]),
        lambda waveforms: network(compute_features(waveforms)).flatten(1),
    )


def _embed_padded(network: nn.Module, features: Sequence[Tensor]) -> Tensor:
    """Embed several [frames, bands] in one pass. Not thread-safe for more than one.

    SpeechBrain masks its pooling, but its convolutions would read the padding. So before each of them, the
    padding is overwritten with the reflection that the clip would get alone.
    """
    if len(features) == 1:
        return network(features[0][None]).flatten(1)
    batch = functional.pad(pad_sequence(list(features), batch_first=True), (0, 0, 0, _MARGIN_FRAMES))
    last_frames = torch.tensor([[len(row) - 1] for row in features], device=batch.device)
    frames = torch.arange(batch.shape[1], device=batch.device)
    source_frames = (last_frames - (last_frames - frames).abs()).clamp(min=0)[:, None]
    with ExitStack() as hooks:
        for module in network.modules():
            if getattr(module, "padding_mode", None) == "reflect" and module.kernel_size != 1:
                hooks.enter_context(
                    module.register_forward_pre_hook(
                        lambda _, x: x[0].gather(2, source_frames.expand_as(x[0]))
                    )
                )
        return network(batch, (last_frames[:, 0] + 0.5) / len(frames)).flatten(1)


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        return dict(yaml.load(path.read_bytes(), _DataOnlyLoader))
    except yaml.YAMLError as error:
        raise ValueError(f"{path.name} is not plain YAML: {' '.join(str(error).split())}") from None


def _build_module(module_class: type, settings: dict[str, Any], key: str) -> Any:
    entry = settings[key]
    if (
        not isinstance(entry, _TaggedValue)
        or entry.tag != f"new:{module_class.__module__}.{module_class.__name__}"
    ):
        raise ValueError(f"its {key} is not SpeechBrain's {module_class.__name__}")
    return module_class(
        **{name: _resolve_references(value, settings) for name, value in dict(entry.value or {}).items()}
    )


def _resolve_references(value: Any, settings: dict[str, Any]) -> Any:
    """Return `value` with every `!ref <key>` replaced by its setting."""
    if isinstance(value, list):
        return [_resolve_references(item, settings) for item in value]
    if not isinstance(value, _TaggedValue):
        return value
    if value.tag != "ref":
        raise ValueError(f"{HYPERPARAMS_FILE} has the tag !{value.tag}, which could run code")
    return _resolve_references(settings[str(value.value).strip("<>")], settings)
