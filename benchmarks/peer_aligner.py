"""The alignment baseline: transformers in float32 and torchaudio's `forced_align`.

    python -m benchmarks.peer_aligner MODEL MANIFEST > spans.jsonl

Clips are processed one at a time, and long audio in 30 s windows. Times are the raw CTC spans.
It uses the lemas romanizer, so that uroman's slow start-up does not bias the comparison.
"""

import json
import sys
from pathlib import Path

import soundfile
import soxr
import torch
import torchaudio.functional
import transformers

from lemas_tools.text.romanize import romanize

SAMPLE_RATE, WINDOW_SIZE, HOP_LENGTH = 16_000, 30 * 16_000, 320


@torch.inference_mode()
def main(model_directory: str, manifest: Path) -> None:
    model = transformers.Wav2Vec2ForCTC.from_pretrained(model_directory, dtype=torch.float32).eval()
    vocabulary = json.loads(Path(model_directory, "vocab.json").read_text())
    ids = {token.lower(): id_ for token, id_ in vocabulary.items()}
    separator = [ids["|"]] if "|" in ids else []
    for line in manifest.read_text().splitlines():
        record = json.loads(line)
        samples, sample_rate = soundfile.read(
            manifest.parent / record["audio"], dtype="float32", always_2d=True
        )
        waveform = torch.from_numpy(soxr.resample(samples.mean(1), sample_rate, SAMPLE_RATE))
        waveform = (waveform - waveform.mean()) / waveform.std()
        # Windows overlap by 80 samples, so that no frame is lost between them.
        windows = [
            waveform[start : start + WINDOW_SIZE + 80] for start in range(0, len(waveform) - 400, WINDOW_SIZE)
        ]
        emission = torch.cat([model(window[None]).logits[0] for window in windows]).log_softmax(1)

        tokens = record["text"].split()
        spellings = [letters.replace(" ", "") for letters in romanize(tokens, record["lang"])]
        words = [(token, letters) for token, letters in zip(tokens, spellings, strict=True) if letters]
        targets = [id_ for _, letters in words for id_ in [*map(ids.__getitem__, letters), *separator]]
        path, scores = torchaudio.functional.forced_align(emission[None], torch.tensor([targets]))
        spans = iter(torchaudio.functional.merge_tokens(path[0], scores[0].exp()))
        record["words"] = []
        for token, letters in words:
            word_spans = [next(spans) for _ in range(len(letters) + len(separator))][: len(letters)]
            start, end = (
                word_spans[0].start * HOP_LENGTH / SAMPLE_RATE,
                word_spans[-1].end * HOP_LENGTH / SAMPLE_RATE,
            )
            record["words"].append({"word": token, "start": start, "end": end})
        print(json.dumps(record))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
