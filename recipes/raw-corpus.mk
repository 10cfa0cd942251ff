# From a directory of podcasts or videos, without transcripts, to clean single-speaker clips for a trainer.
#   make -f recipes/raw-corpus.mk RAW=podcasts/ FORMAT=parquet -j 4 SHARDS=4 GPUS=4
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk
$(call needs,RAW,a directory of recordings or a manifest)
OUT ?= build/raw
# parquet, webdataset, f5, ljspeech, kaldi or csv; several may be listed.
FORMAT ?= parquet
# `no` drops the speech that has music under it, instead of separating it.
SEPARATE ?= yes
# Further options of each command.
ALIGN ?=
FILTER ?=
SPLIT ?=
EXPORT ?= --mono --loudness -23

.PHONY: all
all: $(FORMAT:%=$(OUT)/%.exported)
	@cat $(OUT)/summary.txt

$(OUT)/separated/%-of-$(SHARDS).jsonl.zst: $(RAW)
	lemas separate $^ --shard $*/$(SHARDS) $(PER_SHARD) --if-music --no-dereverb -d $(OUT)/stems --format flac -o $@

ifeq ($(SEPARATE),no)
$(OUT)/diarized/%-of-$(SHARDS).jsonl.zst: $(RAW)
	lemas diarize $^ --shard $*/$(SHARDS) $(PER_SHARD) -o $@
else
$(OUT)/diarized/%-of-$(SHARDS).jsonl.zst: $(OUT)/separated/%-of-$(SHARDS).jsonl.zst
	lemas diarize $< $(PER_SHARD) -o $@
endif

# One person gets one ID in all recordings, so that `split` can keep each out of the other sets.
$(OUT)/linked.jsonl.zst: $(call shards,$(OUT)/diarized)
	lemas diarize $^ --link --max-errors $(MAX_ERRORS) -o $@

$(OUT)/segments/%-of-$(SHARDS).jsonl.zst: $(OUT)/linked.jsonl.zst
	lemas align $< --shard $*/$(SHARDS) $(PER_SHARD) --segment $(ALIGN) -o $@

$(OUT)/measured/%-of-$(SHARDS).jsonl.zst: $(OUT)/segments/%-of-$(SHARDS).jsonl.zst
	lemas measure $< $(PER_SHARD) -o $@

$(OUT)/clean.jsonl.zst: $(call shards,$(OUT)/measured)
	lemas filter $^ $(FILTER) --rejects $(OUT)/dropped.jsonl.zst --summary $(OUT)/summary.json -o $@ \
	  2> $(OUT)/summary.txt || { cat $(OUT)/summary.txt >&2; exit 1; }
	$(call require_records,$@,$(OUT)/summary.txt)

# A few recordings, or one podcast with the same hosts throughout, have no speaker-disjoint split (status 2).
$(OUT)/corpus.jsonl.zst: $(OUT)/clean.jsonl.zst
	lemas split $< $(SPLIT) -o $@ $(if $(SPLIT),,|| { [ $$? = 2 ] && \
	  echo "Every clip goes to train. To hold some out, pass those options as SPLIT=." >&2 && \
	  lemas split $< --dev 0 --test 0 -o $@; })

$(OUT)/%.exported: $(OUT)/corpus.jsonl.zst
	lemas export $< --to $* $(EXPORT) --max-errors $(MAX_ERRORS) -d $(OUT)/$* > /dev/null
	touch $@
