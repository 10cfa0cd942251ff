# From recordings and their transcripts to a word-timed training set, an evaluation set and a report.
#   make -f recipes/speech-corpus.mk CORPUS=corpus.jsonl -j 4 SHARDS=4 GPUS=4
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk
$(call needs,CORPUS,a manifest or a folder)
OUT ?= build/speech
EVAL_PER_LANGUAGE ?= 500

all: $(OUT)/train.jsonl.zst $(OUT)/eval.jsonl $(OUT)/report.html

$(OUT)/aligned/%-of-$(SHARDS).jsonl.zst: $(CORPUS)
	lemas align $^ --segment-long --shard $*/$(SHARDS) $(PER_SHARD) -o $@

$(OUT)/clean.jsonl.zst: $(call shards,$(OUT)/aligned)
	lemas filter $^ --rejects $(OUT)/dropped.jsonl.zst --summary $(OUT)/summary.json -o $@
	$(call require_records,$@,$(OUT)/summary.json)

# The training set is the complement of the evaluation set, so the two are disjoint.
%/eval.jsonl %/rest.jsonl.zst: %/clean.jsonl.zst
	lemas filter $< --preset eval --per-language $(EVAL_PER_LANGUAGE) --rejects $*/rest.jsonl.zst -o $*/eval.jsonl

$(OUT)/train.jsonl.zst: $(OUT)/rest.jsonl.zst
	lemas filter $< --no-defaults --quiet -o $@

# One shard is a representative sample, and bounds the cost of the report.
$(OUT)/report.html: $(firstword $(call shards,$(OUT)/aligned))
	lemas eval $< --metrics none --html $@ > /dev/null
