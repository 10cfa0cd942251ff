"""The loss of `train tts`. Unlike the published one, it does not depend on padding or on other rows."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lemas_tools.models.flow_tts.coarse_mel import CoarseMelPredictor, compute_token_indices, expand_to_frames
from lemas_tools.synthesis.token_durations import align_token_durations
from lemas_tools.training.tts.model import TtsModel
from lemas_tools.training.tts.rows import TtsInputs

_NO_REDUCTION = 0


class Conditioning(NamedTuple):
    """The inputs of the flow. All but `losses` are [batch, frames, channels]."""

    coarse_mel: Tensor
    """The flow generates the mel minus this, which is zero unless the model is word-timed."""
    prompt: Tensor
    text: Tensor
    losses: dict[str, Tensor]


def compute_conditioning(model: TtsModel, inputs: TtsInputs) -> Conditioning:
    rows, dit, frame_count = inputs.rows, model.transformer, inputs.rows.mel.shape[1]
    if predictor := model.coarse_mel_predictor:
        coarse_mel, text, losses = _predict_coarse_mel(predictor, dit.text_embed.text_embed, inputs)
        text = text * ~rows.drops_text[:, None, None]
    else:
        coarse_mel, losses = torch.zeros_like(rows.mel), {}
        text = dit.text_embed(rows.ids, frame_count, rows.drops_text[:, None], rows.valid_mask)
    prompt = rows.mel - coarse_mel
    if rows.prosody.numel():  # only where `synth` adds it; the authors also add it to the target frames
        prompt = prompt + model.prosody_to_mel(rows.prosody[:, None])
        token_mask = functional.pad(rows.ids >= 0, (0, frame_count - rows.ids.shape[1]))[:, :, None]
        text = text + token_mask * dit.prosody_text_proj(rows.prosody[:, None])
    return Conditioning(coarse_mel, prompt * rows.prompt_mask[:, :, None], text, losses)


def compute_tts_losses(model: TtsModel, inputs: TtsInputs) -> dict[str, Tensor]:
    """Return each part's sum over its terms."""
    rows, dit = inputs.rows, model.transformer
    coarse_mel, prompt, text, losses = compute_conditioning(model, inputs)
    target = rows.mel - coarse_mel
    x = torch.lerp(rows.noise, target, rows.time[:, None, None])
    modulation = dit.compute_modulations(rows.time).transpose(0, 1)[:, :, None]
    velocity = dit(x, dit.compute_condition(prompt, text), modulation, rows.valid_mask)
    losses["flow"] = ((velocity - (target - rows.noise)).square().mean(2) * rows.target_mask).sum()
    if model.accent:
        # The classifier learns the language from the projected prompt, and the DiT learns to hide it.
        # The text is excluded, as it must identify the language.
        logits = model.accent(reverse_gradient(dit.compute_prompt_condition(prompt)), rows.prompt_mask)
        entropies = functional.cross_entropy(logits, rows.language_ids, reduction="none")
        losses["accent"] = (entropies * rows.prompt_mask.any(1)).sum()
    # Last, since torch's CUDA kernel waits for the stream when it uploads the lengths.
    losses["ctc"] = compute_ctc_losses(
        model,
        (velocity + coarse_mel).index_select(0, inputs.ctc_indices),
        rows.ids.index_select(0, inputs.ctc_indices),
        rows.valid_mask.index_select(0, inputs.ctc_indices),
        inputs.frame_counts[inputs.ctc_mask].tolist(),
        inputs.token_counts[inputs.ctc_mask].tolist(),
    ).sum()
    return losses


def reverse_gradient(x: Tensor) -> Tensor:
    return 2 * x.detach() - x


def compute_ctc_losses(
    model: TtsModel,
    velocity: Tensor,
    ids: Tensor,
    valid_mask: Tensor,
    frame_counts: list[int],
    token_counts: list[int],
) -> Tensor:
    """Return each row's loss on the authors' scale, which divides by both the token and the frame count."""
    logits = model.ctc(velocity)
    if not len(ids):
        return logits.sum((1, 2))
    log_probabilities, blank = logits.float().log_softmax(2).transpose(0, 1), logits.shape[2] - 1
    divisors = (ids >= 0).sum(1) * valid_mask.sum(1)
    losses = torch.ctc_loss(
        log_probabilities,
        ids.clamp(min=0),
        frame_counts,
        token_counts,
        blank,
        _NO_REDUCTION,
        zero_infinity=True,
    )
    return losses / divisors


def _predict_coarse_mel(
    predictor: CoarseMelPredictor, embedding: torch.nn.Embedding, inputs: TtsInputs
) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """Return the coarse mel, the frame-level text and their losses. The alignment runs on the host."""
    rows, frame_count = inputs.rows, inputs.rows.mel.shape[1]
    timbre = predictor.compute_timbre(rows.mel, rows.valid_mask)
    tokens = predictor.encode_tokens(rows.ids, embedding, timbre)
    sizes = zip(inputs.token_counts, inputs.frame_counts, rows.token_edges.cpu(), strict=True)
    aligned = [
        align_token_durations(tokens.mel[row, :token_count], rows.mel[row, :length], edges[: token_count + 1])
        for row, (token_count, length, edges) in enumerate(sizes)
    ]
    durations = pad_sequence(aligned, batch_first=True).to(rows.ids.device)
    coarse = predictor(tokens, durations, timbre, frame_count)
    token_mel = expand_to_frames(tokens.mel, compute_token_indices(durations, frame_count))
    # The Poisson deviance is minimal at the mean. A squared error of logarithms would make speech too fast.
    deviance = (
        tokens.log_durations.exp() - durations * (1 + tokens.log_durations) + durations.xlogy(durations)
    )
    losses = {
        "sketch": ((coarse.mel - rows.mel).abs().mean(2) * rows.valid_mask).sum(),
        "layout": ((token_mel - rows.mel).square().mean(2) * rows.valid_mask).sum(),
        "duration": (deviance * (rows.ids >= 0)).sum(),
    }
    return coarse.mel.detach(), coarse.text, losses
