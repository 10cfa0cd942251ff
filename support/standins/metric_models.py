"""Tiny backbones from transformers, with their tensors under fairseq's names."""

import re

import torch

HIDDEN_SIZE = 128

_FAIRSEQ_NAMES = {
    r"(conv_layers\.\d)\.conv": r"\1.0",
    r"feature_projection\.projection": "post_extract_proj",
    r"feature_projection\.": "",
    r"pos_conv_embed\.conv": "pos_conv.0",
    r"parametrizations\.weight\.original0": "weight_g",
    r"parametrizations\.weight\.original1": "weight_v",
    r"\.attention\.": ".self_attn.",
    r"(encoder\.layers\.\d+)\.layer_norm": r"\1.self_attn_layer_norm",
    r"feed_forward\.intermediate_dense": "fc1",
    r"feed_forward\.output_dense": "fc2",
    "gru_rel_pos_linear": "grep_linear",
    "gru_rel_pos_const": "grep_a",
    "rel_attn_embed": "relative_attention_bias",
    "masked_spec_embed": "mask_emb",
}


def create_backbone(kind, prefix):
    """Return transformers' model of `kind` (`base`, `large` or `wavlm`), and its tensors under `prefix`."""
    import transformers

    family, is_large = "WavLM" if kind == "wavlm" else "Wav2Vec2", kind != "base"
    config = getattr(transformers, f"{family}Config")(
        hidden_size=HIDDEN_SIZE,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=[8] * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        conv_bias=kind == "large",
        feat_extract_norm="layer" if is_large else "group",
        do_stable_layer_norm=is_large,
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{family}Model")(config).eval().requires_grad_(False)
    tensors = {}
    for name, tensor in model.state_dict().items():
        tensor += (1 if "rel_" in name else 0.1) * torch.randn_like(tensor)  # no norm is left the identity
        name = re.sub(r"(conv_layers\.\d)\.layer_norm", r"\1.2.1" if is_large else r"\1.2", name)
        for pattern, replacement in _FAIRSEQ_NAMES.items():
            name = re.sub(pattern, replacement, name)
        tensors[f"{prefix}.{name}"] = tensor
    return model, tensors


def create_layer(name, *shape):
    """Return the random weight of `shape`, and the bias, of a linear layer or a convolution."""
    weight = torch.randn(shape)
    return {f"{name}.weight": weight / weight[0].numel() ** 0.5, f"{name}.bias": 0.1 * torch.randn(shape[0])}


def create_batch_norm(name, size):
    statistics = ("weight", "bias", "running_mean", "running_var")
    tensors = {f"{name}.{statistic}": 0.5 + torch.rand(size) for statistic in statistics}
    return tensors | {f"{name}.num_batches_tracked": torch.tensor(1)}
