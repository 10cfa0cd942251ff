"""The baseline for WER scoring: transformers' Whisper pipeline in float32, greedy, clip by clip.

python -m benchmarks.peer_recognizer MODEL MANIFEST > hypotheses.jsonl
"""

import json
import sys

import numpy as np
import torch
import transformers

from lemas_tools import read_records
from lemas_tools.audio.read import stream_mono


def main(model: str, manifest: str) -> None:
    recognize = transformers.pipeline(
        "automatic-speech-recognition", model, dtype=torch.float32, device="cpu"
    )
    for record in read_records(manifest):
        samples = np.concatenate(list(stream_mono(record["audio"], 16_000)))
        # Greedy, like lemas. The pipeline's default of five beams is slower.
        options = {"language": record["lang"], "task": "transcribe", "num_beams": 1}
        print(json.dumps(record | {"hyp": recognize(samples, generate_kwargs=options)["text"].strip()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
