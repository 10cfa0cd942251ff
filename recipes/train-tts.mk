# Train a small speech model on a CPU, and evaluate its output.
#   make -f recipes/train-tts.mk CORPUS=corpus.jsonl LINES=lines.jsonl
# LINES holds records for `lemas synth`, each with a `prompt`. After a kill, the same command resumes.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
.DELETE_ON_ERROR:
export LEMAS_TIER := light

OUT ?= build/train-tts
CONFIG ?= tiny

all: $(OUT)/trained $(if $(LINES),$(OUT)/scored.jsonl)

$(OUT)/clean.jsonl: $(CORPUS)
	$(if $(CORPUS),,$(error name a manifest or a directory with CORPUS=))
	mkdir -p $(OUT)
	lemas align $< --segment-long | lemas filter --rejects $(OUT)/dropped.jsonl -o $@

# model.safetensors is rewritten at every save, so it cannot be the target that marks completion.
$(OUT)/trained: $(OUT)/clean.jsonl
	lemas train tts $< -d $(OUT)/run --config $(CONFIG)
	touch $@

$(OUT)/scored.jsonl: $(LINES) $(OUT)/trained
	lemas synth $< --model $(OUT)/run --quality draft -d $(OUT)/speech \
	  | lemas eval --metrics wer,sim --by speaker --require 'wer<=0.25' -o $@
