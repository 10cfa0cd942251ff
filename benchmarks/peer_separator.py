"""The separation baseline: `bs-roformer` in float32. Saves the vocals, and prints wall and CPU seconds.

python peer_separator.py MODEL_DIRECTORY CHUNKS.npy VOCALS.npy
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
import yaml
from bs_roformer import MelBandRoformer

model_directory, chunks_path, vocals_path = map(Path, sys.argv[1:])
model = MelBandRoformer(
    **yaml.load((model_directory / "config.yaml").read_text(), yaml.FullLoader)["model"]
).eval()
model.load_state_dict(torch.load(model_directory / "model.ckpt", weights_only=True, mmap=True), assign=True)
with torch.inference_mode():
    waveforms = torch.from_numpy(np.load(chunks_path)).mT.contiguous()
    model(waveforms[:1, :, :8820])
    start_times = time.perf_counter(), time.process_time()
    stems = [model(wave[None])[0, 0].T.numpy() for wave in waveforms]
print(json.dumps([time.perf_counter() - start_times[0], time.process_time() - start_times[1]]))
np.save(vocals_path, stems)
