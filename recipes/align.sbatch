#!/usr/bin/env bash
# The shards of speech-corpus.mk as a Slurm array. A preempted task resumes.
#   sbatch --array=0-63 recipes/align.sbatch 64 corpus.jsonl.zst build/speech
#   make -f recipes/speech-corpus.mk CORPUS=corpus.jsonl.zst SHARDS=64      # afterwards, to filter them
# The number of shards is an argument so that single tasks can be resubmitted, as with --array=7,12.
#SBATCH --job-name=lemas-align
#SBATCH --gpus=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail
shards=$1 corpus=$2 out=$3 index=$SLURM_ARRAY_TASK_ID

result=$out/aligned/$index-of-$shards.jsonl.zst
[[ $result -nt $corpus ]] && exit
exec lemas align "$corpus" --segment-long --shard "$index/$shards" --tier "${TIER:-full}" --max-errors "${MAX_ERRORS:-100}" -o "$result"
