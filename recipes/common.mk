# Shared definitions. Each rule runs one command, which writes its target atomically and
# resumes after a kill, so any recipe may be stopped at any time and run again, with or without -j.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
.SECONDARY:

# Pinned, since results of the two tiers cannot be compared or mixed.
TIER ?= full
export LEMAS_TIER := $(TIER)

# `make -j 8 SHARDS=8 GPUS=8` gives each GPU a shard.
SHARDS ?= 1
GPUS ?=
# More bad records than this in a shard stop the build. Its output is kept, and the next run uses it.
MAX_ERRORS ?= 100

needs = $(if $($(1)),,$(error name $(2) with $(1)=))
shards = $(foreach index,$(shell seq 0 $$(($(SHARDS) - 1))),$(1)/$(index)-of-$(SHARDS).jsonl.zst)
PER_SHARD = --max-errors $(MAX_ERRORS) $(if $(GPUS),--device cuda:$$(($* % $(GPUS))))

# Fails the rule if the manifest $(1) is empty, and removes it so that the next run filters again.
require_records = @[ -n "$$(lemas filter $(1) --no-defaults --quiet | head -c 1)" ] || \
  { rm $(1); echo "Every record was dropped; $(2) has the causes." >&2; exit 1; }
