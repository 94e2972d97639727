ifeq ($(OS),Windows_NT)
PYTHON ?= py -3
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)

.PHONY: demo test lint bench

demo: .venv/has-engine
	@$(BIN)/python examples/demo.py

test: .venv/has-test
	$(BIN)/python -m pytest -q

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv-bench/has-peers
	.venv-bench/$(SCRIPTS)/python benchmarks/run.py $(ONLY)

.venv-bench/has-peers: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/$(SCRIPTS)/python -m pip install -q -e ".[all]" -r benchmarks/requirements.txt
	@echo done > $@

.venv/pyvenv.cfg:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 15) and 'callgate needs Python 3.15 or later: make PYTHON=python3.15')"
	$(PYTHON) -m venv .venv

.venv/has-engine: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e .
	@echo done > $@

.venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e ".[$*]"
	@echo done > $@
