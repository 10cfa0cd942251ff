"""Run PyPI's f5-tts on a job from synth_speed.py, and print the seconds of each run."""

import json
import os
import sys
import time
from contextlib import redirect_stdout

import soundfile
import torch
from f5_tts.api import F5TTS
from f5_tts.infer.utils_infer import infer_batch_process

job = json.loads(sys.argv[1])
with redirect_stdout(sys.stderr):
    model_directory = job["model"]
    tts = F5TTS(
        "F5TTS_v1_Base",
        f"{model_directory}/model.safetensors",
        f"{model_directory}/vocab.txt",
        vocoder_local_path=f"{model_directory}/vocos-mel-24khz",
    )
if job.get("stop_at_first_step"):
    tts.ema_model.transformer.register_forward_pre_hook(lambda *_: os._exit(0))

samples, sample_rate = soundfile.read(job["prompt"], dtype="float32")
prompt, seconds = (torch.from_numpy(samples)[None], sample_rate), []
for run in job["runs"]:
    start_time = time.perf_counter()
    total_seconds = len(samples) / sample_rate + run["seconds"]
    options = {
        "progress": None,
        "nfe_step": run["steps"],
        "cross_fade_duration": 0,
        "fix_duration": total_seconds,
    }
    next(
        infer_batch_process(
            prompt, job["prompt_text"] + " ", run["texts"], tts.ema_model, tts.vocoder, **options
        )
    )
    seconds.append(time.perf_counter() - start_time)
print(json.dumps(seconds))
