BIN := .venv/bin

.PHONY: install lock upgrade demo test lint conformance bench generated clean
.DELETE_ON_ERROR:

# PYTHON=/path/to/python names the interpreter, if it is not on PATH.
install:
	@scripts/install.sh

# `lock` follows pyproject.toml and keeps the pins that still fit; `upgrade` takes the latest releases.
lock upgrade: install
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version $$(cat .python-version) \
	  --no-header --no-annotate --quiet --output-file requirements.lock $(if $(filter upgrade,$@),--upgrade)
	@scripts/install.sh

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" $(MAKE) --no-print-directory --always-make -f recipes/demo.mk

# Idle OpenMP threads would otherwise spin on the core that the other test process needs.
test: install
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy lemas_tools cli

conformance: install
	$(BIN)/pytest -m conformance

# TABLES="throughput hours" picks some.
bench: install
	$(BIN)/python -m benchmarks $(TABLES)

# The shell completions and the command reference, from the commands themselves.
generated: install
	$(BIN)/python -m scripts.generate

clean:
	rm -rf demo build .pytest_cache .mypy_cache .ruff_cache .hypothesis
