# Fail a CI job if a model misses a gate or regresses from its baseline. The report and junit.xml have the details.
#   make -f recipes/ci-eval.mk LINES=lines.jsonl MODEL=run BASELINE=last-release/scored.jsonl
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk
$(call needs,LINES,the sentences to speak)
OUT ?= build/ci-eval
MODEL ?=
BASELINE ?=
METRICS ?= wer
REQUIRE ?= wer<=0.05

# Always run: make cannot detect that a model or a gate has changed, and would report a stale pass.
.PHONY: all
all:
	lemas synth $(LINES) $(if $(MODEL),--model $(MODEL)) -d $(OUT)/speech -o $(OUT)/spoken.jsonl
	lemas eval $(OUT)/spoken.jsonl --metrics $(METRICS) $(foreach gate,$(REQUIRE),--require '$(gate)') \
	  $(if $(BASELINE),--baseline $(BASELINE) --require 'regressions==0') \
	  --junit $(OUT)/junit.xml --html $(OUT)/report.html -o $(OUT)/scored.jsonl
