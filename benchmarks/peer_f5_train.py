"""Run PyPI's f5-tts on a job from train_speed.py: its batch sampler, model and `Trainer` step.

Data loading is not timed. Prints the frame count, padded frame count and seconds of each step.
"""

import json
import sys
import time
from itertools import islice

import soundfile
import torch
from ema_pytorch import EMA
from f5_tts.model import CFM, DiT
from f5_tts.model.dataset import CustomDataset, DynamicBatchSampler, collate_fn
from torch.utils.data import SequentialSampler
from torchaudio.functional import resample

job = json.load(sys.stdin)
records, letters = job["records"], sorted({letter for record in job["records"] for letter in record["text"]})
vocabulary = {letter: id_ for id_, letter in enumerate(letters)}
model = CFM(DiT(**job["sizes"], ff_mult=2, text_num_embeds=len(letters)), vocab_char_map=vocabulary)
ema, optimizer = EMA(model, include_online_model=False), torch.optim.AdamW(model.parameters(), fused=True)
sampler = DynamicBatchSampler(SequentialSampler(CustomDataset(records)), job["batch_frames"], 64, 0)


def load_example(record):
    samples, sample_rate = soundfile.read(record["audio"], dtype="float32")
    waveform = resample(torch.from_numpy(samples), sample_rate, 24_000)
    return {"mel_spec": model.mel_spec(waveform[None])[0], "text": record["text"]}


steps = []
for indices in islice(sampler, job["steps"]):
    batch = collate_fn([load_example(records[index]) for index in indices])
    mel, lengths, start_time = batch["mel"].permute(0, 2, 1), batch["mel_lengths"], time.perf_counter()
    loss, _, _ = model(mel, text=batch["text"], lens=lengths)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    ema.update()
    steps.append([int(lengths.sum()), mel.shape[0] * mel.shape[1], time.perf_counter() - start_time])
print(json.dumps(steps))
