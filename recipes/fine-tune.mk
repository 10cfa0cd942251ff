# Fine-tune a speech model on your own recordings, and compare its output before and after.
#   make -f recipes/fine-tune.mk CORPUS=mine.jsonl LINES=lines.jsonl
# LINES holds records for `lemas synth`, each with an `id` and a `prompt`.
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk
$(call needs,CORPUS,a manifest or a folder)
$(call needs,LINES,the sentences to compare on)
OUT ?= build/fine-tune
BASE ?= lemas-tts
TRAIN ?= --steps 2000 --lora 16
SYNTH ?=
METRICS ?= wer,sim

all: $(OUT)/report.html

$(OUT)/aligned.jsonl: $(CORPUS)
	lemas align $^ --segment-long --max-errors $(MAX_ERRORS) -o $@

$(OUT)/clean.jsonl: $(OUT)/aligned.jsonl
	lemas filter $< --rejects $(OUT)/dropped.jsonl -o $@

# model.safetensors is rewritten at every save, so it cannot be the target that marks completion.
$(OUT)/trained: $(OUT)/clean.jsonl
	lemas train tts $< -d $(OUT)/run --model $(BASE) --max-errors $(MAX_ERRORS) $(TRAIN)
	touch $@

# Retakes would hide the models' errors.
$(OUT)/before.jsonl: $(LINES)
	lemas synth $< --model $(BASE) --no-check $(SYNTH) -d $(OUT)/before -o $@

$(OUT)/after.jsonl: $(LINES) $(OUT)/trained
	lemas synth $< --model $(OUT)/run --no-check $(SYNTH) -d $(OUT)/after -o $@

$(OUT)/before.scored.jsonl: $(OUT)/before.jsonl
	lemas eval $< --metrics $(METRICS) -o $@

$(OUT)/report.html: $(OUT)/after.jsonl $(OUT)/before.scored.jsonl
	lemas eval $< --metrics $(METRICS) --baseline $(OUT)/before.scored.jsonl --html $@ -o $(OUT)/after.scored.jsonl
