"""Speed of `lemas filter` against jq on the same selection, and its start-up time."""

import hashlib
import json
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import LEMAS, Table, measure_command

# The records violate only these two rules, so all default rules select the same records as jq.
JQ_SELECTION = "select(.confidence >= 0.3 and .duration <= 30)"
SELECTIONS = {
    "two limits": ["--no-defaults", "--min-confidence", "0.3", "--max-duration", "30"],
    "--where": ["--no-defaults", "--where", "confidence >= 0.3 and duration <= 30"],
    "all default rules": [],
}
SENTENCES = {
    "en": "The ferry leaves at seven, so we should be at the harbour by six.",
    "de": "Die Fähre geht um sieben, also müssen wir früh am Hafen sein.",
    "es": "El barco sale a las siete, así que llegaremos al puerto mañana.",
    "ru": "Паром уходит в семь, поэтому в порту нужно быть к шести.",
    "vi": "Phà rời bến lúc bảy giờ, nên chúng ta phải đến cảng sớm.",
    "zh": "渡轮七点出发所以我们六点就要到码头",
}


def measure_filter(record_count: int = 1_000_000) -> Table:
    if not shutil.which("jq"):
        raise RuntimeError("this benchmark compares with jq, which is not installed")
    rows: Table = [("Input", "Run", "lemas", "jq", "Speed-up", "Peak memory")]
    with tempfile.TemporaryDirectory() as directory:
        manifest_path, output = Path(directory, "in.jsonl"), Path(directory, "out.jsonl")
        for kind, is_aligned in (("aligned records", True), ("records without words", False)):
            write_manifest(manifest_path, record_count, is_aligned)
            jq_usage, expected_digest = (
                measure_command(["jq", "-c", JQ_SELECTION, str(manifest_path)], output),
                _hash_ids(output),
            )
            for name, options in SELECTIONS.items():
                usage = measure_command([*LEMAS, "filter", str(manifest_path), *options], output)
                if _hash_ids(output) != expected_digest:
                    raise RuntimeError(f"jq and `lemas filter` with {name} selected different records")
                times = (
                    f"{usage.seconds:.1f} s",
                    f"{jq_usage.seconds:.1f} s",
                    f"{jq_usage.seconds / usage.seconds:.1f}",
                )
                rows.append((f"{record_count:,} {kind}", name, *times, f"{usage.megabytes:.0f} MB"))

        write_manifest(manifest_path, 1, is_aligned=True)
        for input_label, arguments in (("none", ["--help"]), ("one record", ["filter", str(manifest_path)])):
            median = sorted(measure_command([*LEMAS, *arguments], output) for _ in range(7))[3]
            name = f"start-up of `lemas {arguments[0]}`"
            rows.append((input_label, name, f"{median.seconds:.2f} s", "", "", f"{median.megabytes:.0f} MB"))
    return rows


def _hash_ids(manifest_path: Path) -> str:
    digest = hashlib.sha256()
    with manifest_path.open("rb") as lines:
        for line in lines:
            digest.update(line[: line.index(b",")])  # the id comes first
    return digest.hexdigest()


def write_manifest(path: Path, record_count: int, is_aligned: bool) -> None:
    bodies = [body.removeprefix("{").encode() for body in _generate_record_bodies(5000, is_aligned)]
    with path.open("wb") as file:
        for index in range(record_count):
            body = bodies[index % len(bodies)]
            file.write(
                b'{"id":"clip%d","audio":"audio/%d/clip%d.mp3",%b\n' % (index, index // 1000, index, body)
            )


def _generate_record_bodies(count: int, is_aligned: bool) -> Iterator[str]:
    generator = random.Random(0)
    for _ in range(count):
        lang, text = generator.choice(list(SENTENCES.items()))
        record = {
            "lang": lang,
            "text": text,
            "speaker": f"speaker{generator.randrange(500)}",
            "source": generator.choice(["yodas", "mls", "emilia"]),
            "duration": round(
                generator.uniform(5, 8) if generator.random() < 0.95 else generator.uniform(31, 40), 3
            ),
            "confidence": round(generator.uniform(0.1, 1), 3),
        }
        if is_aligned:
            starts = [generator.uniform(0, 0.05) + 0.28 * index for index in range(len(text))]
            record["words"] = [
                {
                    "word": word,
                    "start": round(start, 3),
                    "end": round(start + 0.22, 3),
                    "score": round(generator.random(), 3),
                }
                for word, start in zip(text if lang == "zh" else text.split(), starts, strict=False)
            ]
            record["match"] = round(generator.uniform(0.6, 1), 3)
            record["models"] = {"align": {"model": "mms-300m", "precision": "bfloat16", "tier": "full"}}
        yield json.dumps(record, ensure_ascii=False, separators=(",", ":"))
