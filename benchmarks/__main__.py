"""Print the tables of docs/benchmarks.md: all of them, or those named on the command line."""

import sys
from pkgutil import resolve_name

from benchmarks.common import DATA

TABLES = {
    "commands": "commands:measure_commands",
    "start-up": "commands:measure_start_up",
    "cuda": "accelerator:measure_paths",
    "host-ceiling": "host_ceiling:measure_align_ceiling",
    "stage-ceilings": "host_ceiling:measure_stage_ceilings",
    "runner": "runner_speed:measure_runner",
    "workers": "runner_speed:measure_workers",
    "throughput": "align_speed:measure_throughput",
    "boundaries": "align_quality:measure_boundaries",
    "phones": "phone_times:measure_phone_times",
    "transcripts": "align_quality:measure_wrong_transcripts",
    "wrong-words": "align_quality:measure_wrong_words",
    "precision": "align_quality:measure_precision",
    "hours": "align_speed:measure_long_recordings",
    "filter": "filter_speed:measure_filter",
    "diarization": "speakers:measure_diarization",
    "diarization-speed": "speakers:measure_diarization_speed",
    "raw-segments": "speakers:measure_raw_segments",
    "corpus-quality": "corpus_quality:measure_pipeline_filtering",
    "clip-quality": "corpus_quality:measure_reference_filtering",
    "corpus-speed": "corpus_speed:measure_corpus_speed",
    "split": "split_speed:measure_split_speed",
    "row-formats": "formats:measure_row_formats",
    "shard-formats": "formats:measure_shard_formats",
    "musicxml": "scores:measure_musicxml_agreement",
    "score-speed": "scores:measure_score_speed",
    "text-accuracy": "text:measure_text_accuracy",
    "text-speed": "text:measure_text_speed",
    "separation-speed": "separation:measure_speed",
    "separation": "separation:measure_quality",
    "note-networks": "notes_speed:measure_note_networks",
    "notes": "notes:measure_note_accuracy",
    "pitch": "notes:measure_pitch_accuracy",
    "lyric-times": "notes:measure_lyric_times",
    "song-speed": "notes:measure_song_speed",
    "trained-voices": "train_speech:measure_trained_voices",
    "shortcuts": "train_speech:measure_shortcuts",
    "training-speed": "train_speed:measure_training_speed",
    "learn-edit": "learning:measure_editor",
    "learn-sing": "learning:measure_singer",
    "learn-vocoder": "learning:measure_vocoder",
    "synth-speed": "synth_speed:measure_speed",
    "cold-start": "synth_speed:measure_cold_start",
    "synth-precision": "synth_speed:measure_precision",
    "light-prompts": "light_speech:measure_prompts",
    "light-languages": "light_speech:measure_languages",
    "takes": "takes:measure_take_checker",
    "short-takes": "takes:measure_short_takes",
    "dub-accuracy": "dubbing:measure_dub_accuracy",
    "dub-scaling": "dubbing:measure_dub_scaling",
    "warm-requests": "dubbing:measure_warm_requests",
    "array-overhead": "dubbing:measure_array_overhead",
    "edit-quality": "edits:measure_edit_quality",
    "edit-held-out": "edits:measure_held_out_edits",
    "edit-fillers": "podcast_edits:measure_filler_removal",
    "edit-background": "podcast_edits:measure_background_level",
    "edit-removals": "podcast_edits:measure_removal_speed",
    "edit-length": "edits:measure_edit_length",
    "edit-planning": "edit_planning:measure_edit_planning",
    "codec-decoding": "codec_decoding:measure_decoding",
    "codec-precision": "codec_decoding:measure_precision",
    "sing-speed": "sing_speed:measure_speed",
    "sing-precision": "sing_speed:measure_precision",
    "singer-memory": "sing_speed:measure_memory",
    "sing-memory": "cover:measure_sing_memory",
    "guide-vocal": "guide_vocal:measure_guide_vocal",
    "sung-takes": "sung_takes:measure_sung_takes",
    "cover": "cover:measure_cover",
    "cover-coverage": "cover:measure_cover_coverage",
    "lyric-edits": "song_edits:measure_lyric_edits",
    "song-edits": "song_edits:measure_song_edit_speed",
    "wer": "wer_speed:measure_wer_scoring",
    "anchors": "anchors:measure_published_outputs",
    "stoi": "eval_speed:measure_stoi_agreement",
    "eval-speed": "eval_speed:measure_eval_speed",
    "similarity": "similarity:measure_similarity",
}
TABLES_WITHOUT_RECORDINGS = ("cuda", "runner", "workers", "filter")


def main(names: list[str]) -> None:
    if unknown_names := set(names) - set(TABLES):
        sys.exit(f"unknown table {', '.join(sorted(unknown_names))}; expected one of {', '.join(TABLES)}")
    for name in names or TABLES:
        print(f"\n## {name}\n")
        if name not in TABLES_WITHOUT_RECORDINGS and not DATA.is_dir():
            print("skipped: this table requires the recordings in ../shared/data")
            continue
        header, *rows = resolve_name(f"benchmarks.{TABLES[name]}")()
        for row in (header, ("---",) * len(header), *rows):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
