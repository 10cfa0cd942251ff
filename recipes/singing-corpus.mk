# From mixed songs to phrases with clean vocals, lyrics, notes, pitch and MIDI.
#   make -f recipes/singing-corpus.mk SONGS=songs/ -j 4 SHARDS=4 GPUS=4
# A manifest of songs may give each its `text` and `lang`; other lyrics are recognised.
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk
$(call needs,SONGS,a directory or a manifest)
OUT ?= build/singing

all: $(OUT)/clean.jsonl.zst

$(OUT)/separated/%-of-$(SHARDS).jsonl.zst: $(SONGS)
	lemas separate $^ --shard $*/$(SHARDS) $(PER_SHARD) -d $(OUT)/stems --format flac -o $@

$(OUT)/transcribed/%-of-$(SHARDS).jsonl.zst: $(OUT)/separated/%-of-$(SHARDS).jsonl.zst
	lemas transcribe-notes $< $(PER_SHARD) -d $(OUT)/notes --fill-words -o $@

$(OUT)/clean.jsonl.zst: $(call shards,$(OUT)/transcribed)
	lemas filter $^ --rejects $(OUT)/dropped.jsonl.zst --summary $(OUT)/summary.json -o $@
	$(call require_records,$@,$(OUT)/summary.json)
