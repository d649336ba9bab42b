# `make run` and `make test` install what they need into .venv. Neither needs root.
PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin

.PHONY: run superlink test test-cluster lint setup

run: setup
	$(BIN)/fedvec run $(ARGS)

superlink: setup
	$(BIN)/python agents/flower_app/superlink.py $(ARGS)

test: setup
	tests/loopback-only $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-cluster: setup
	$(BIN)/pytest -m cluster tests/cluster $(ARGS)

lint: setup
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	PYTHON=$(PYTHON) bash clusters/install.sh .venv '[dev]'
	touch $@
