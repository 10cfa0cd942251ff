"""Speed baselines: RMVPE and ROSVOT in unoptimized float32 PyTorch, written from their descriptions."""

import torch
from torch.nn import functional as fn


class BaselineNetwork:
    def __init__(self, tensors):
        self.tensors = {name: tensor.float() for name, tensor in tensors.items()}

    def get_weight_and_bias(self, name):
        return self.tensors[f"{name}.weight"], self.tensors.get(f"{name}.bias")

    def apply_batch_norm(self, x, name):
        return fn.batch_norm(
            x,
            self.tensors[f"{name}.running_mean"],
            self.tensors[f"{name}.running_var"],
            *self.get_weight_and_bias(name),
        )

    def apply_linear(self, x, name):
        return fn.linear(x, *self.get_weight_and_bias(name))


class BaselineRmvpe(BaselineNetwork):
    def __init__(self, tensors):
        super().__init__(tensors)
        self.gru = torch.nn.GRU(384, 256, batch_first=True, bidirectional=True)
        self.gru.load_state_dict({name: self.tensors[f"fc.0.gru.{name}"] for name in self.gru.state_dict()})

    def apply_residual_stack(self, x, prefix):
        for name in (f"{prefix}.{index}" for index in range(4)):
            y = x
            for convolution, norm in ((0, 1), (3, 4)):
                y = fn.conv2d(y, *self.get_weight_and_bias(f"{name}.conv.{convolution}"), padding=1)
                y = self.apply_batch_norm(y, f"{name}.conv.{norm}").relu()
            x = y + (x if x.shape == y.shape else fn.conv2d(x, *self.get_weight_and_bias(f"{name}.shortcut")))
        return x

    def __call__(self, mel):
        x, skips = (
            self.apply_batch_norm(fn.pad(mel, (0, 0, 0, -len(mel) % 32))[None, None], "unet.encoder.bn"),
            [],
        )
        for index in range(5):
            skips.append(self.apply_residual_stack(x, f"unet.encoder.layers.{index}.conv"))
            x = fn.avg_pool2d(skips[-1], 2)
        for index in range(4):
            x = self.apply_residual_stack(x, f"unet.intermediate.layers.{index}.conv")
        for name in (f"unet.decoder.layers.{index}" for index in range(5)):
            x = fn.conv_transpose2d(x, *self.get_weight_and_bias(f"{name}.conv1.0"), 2, 1, 1)
            x = self.apply_residual_stack(
                torch.cat([self.apply_batch_norm(x, f"{name}.conv1.1").relu(), skips.pop()], 1),
                f"{name}.conv2",
            )
        x = fn.conv2d(x, *self.get_weight_and_bias("cnn"), padding=1).transpose(1, 2).flatten(2)
        return self.apply_linear(self.gru(x)[0], "fc.1").sigmoid()[0, : len(mel)]


class BaselineRosvot(BaselineNetwork):
    """The backbone only, since the heads take negligible time. Tensors are [1, channels, frames]."""

    def convolve(self, x, name, groups=1):
        weight, bias = self.get_weight_and_bias(name)
        return fn.conv1d(x, weight, bias, padding=weight.shape[2] // 2, groups=groups)

    def apply_layer_norm(self, x, name, eps=1e-5):
        return fn.layer_norm(x.mT, x.shape[1:2], *self.get_weight_and_bias(name), eps).mT

    def apply_residual(self, x, prefix, depth=1):
        for name in (f"{prefix}.blocks.{index}" for index in range(depth)):
            y = self.convolve(self.apply_layer_norm(x, f"{name}.0"), f"{name}.1") / 3**0.5
            x = x + self.convolve(fn.leaky_relu(y), f"{name}.4")
        return x

    def apply_block(self, x, name, depth=1):
        x = self.apply_layer_norm(self.apply_residual(x, f"{name}.res_blocks.0", depth), f"{name}.last_norm")
        return self.convolve(x, f"{name}.post_net1")

    def attend(self, x, name):
        frame_count, hidden_size = x.shape
        angles = (4999.0 - torch.arange(frame_count))[:, None] * 10_000 ** (
            -torch.arange(0, hidden_size, 2) / hidden_size
        )
        table = torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
        q, k, v, r = (
            self.apply_linear(source, f"{name}.linear_{part}").view(frame_count, 4, -1).transpose(0, 1)
            for source, part in ((x, "q"), (x, "k"), (x, "v"), (table, "pos"))
        )
        shifted = fn.pad((q + self.tensors[f"{name}.pos_bias_v"][:, None]) @ r.mT, (1, 0)).view(
            4, -1, frame_count
        )[:, 1:]
        scores = ((q + self.tensors[f"{name}.pos_bias_u"][:, None]) @ k.mT + shifted) / q.shape[2] ** 0.5
        return self.apply_linear((scores.softmax(2) @ v).transpose(0, 1).flatten(1), f"{name}.linear_out")

    def apply_conformer(self, x, name):
        def apply_feed_forward(x, norm, submodule):
            y = self.convolve(self.apply_layer_norm(x, f"{name}.{norm}"), f"{name}.{submodule}.w_1").relu()
            return x + self.convolve(y, f"{name}.{submodule}.w_2") / 2

        x, submodule = apply_feed_forward(x, "norm_ff_macaron", "feed_forward_macaron"), f"{name}.conv_module"
        x = x + self.attend(self.apply_layer_norm(x, f"{name}.norm_mha")[0].T, f"{name}.self_attn").T
        y = fn.glu(
            self.convolve(self.apply_layer_norm(x, f"{name}.norm_conv"), f"{submodule}.pointwise_conv1"), 1
        )
        y = fn.silu(
            self.apply_batch_norm(
                self.convolve(y, f"{submodule}.depthwise_conv", x.shape[1]), f"{submodule}.norm"
            )
        )
        x = x + self.convolve(y, f"{submodule}.pointwise_conv2")
        return self.apply_layer_norm(apply_feed_forward(x, "norm_ff", "feed_forward"), f"{name}.norm_final")

    def __call__(self, inputs):
        down, mid, up = "net.net.down", "net.net.mid", "net.net.up"
        x, skips = self.apply_block(self.convolve(inputs.mel.T[None], "mel_proj"), "mel_encoder", 2), []
        for name, indices in zip(("pitch", "uv", "word_bd"), inputs[1:], strict=True):
            x = x + self.tensors[f"{name}_embed.weight"][indices].T
        x = self.apply_block(x, "cond_encoder")
        for name in (f"{down}.layers.{index}" for index in range(4)):
            skips.append(
                self.apply_residual(
                    self.convolve(self.apply_residual(x, f"{name}.0"), f"{name}.1"), f"{name}.2"
                )
            )
            x = fn.avg_pool1d(skips[-1], 2)
        x = self.convolve(self.apply_layer_norm(x, f"{down}.last_norm", 1e-6), f"{down}.post_net")
        x = self.convolve(x, f"{mid}.pre") * x.shape[1] ** 0.5
        for index in range(2):
            x = self.apply_conformer(x, f"{mid}.net.encoder_layers.{index}")
        x = self.convolve(self.apply_layer_norm(x, f"{mid}.net.layer_norm"), f"{mid}.post")
        for index in range(4):
            x = fn.conv_transpose1d(x, *self.get_weight_and_bias(f"{up}.ups.{index}.0"), 2, 1, 1)
            x = torch.cat(
                [fn.leaky_relu(self.apply_layer_norm(x, f"{up}.ups.{index}.1", 1e-6)), skips.pop()], 1
            )
            x = self.apply_residual(self.convolve(x, f"{up}.layers.{index}.0"), f"{up}.layers.{index}.1")
        return self.convolve(self.apply_layer_norm(x, f"{up}.last_norm", 1e-6), f"{up}.post_net").mT
