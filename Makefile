PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint ops/constraints.txt
PACKAGES := api cli core db evaluation migrations service workers

.PHONY: demo test lint typecheck references

demo: .venv/installed
	$(BIN)/python examples/demo.py

# Two processes of one thread each take half the time of one with two. Reordering would leave the few slow tests to the end.
test: lint typecheck
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo

# The tests fail while these pages are stale.
references: .venv/installed-dev
	$(BIN)/python docs/references.py

# mypy must see the folders under the one name that they are installed as.
typecheck: .venv/installed-dev
	mkdir -p build/typing/wiremark
	touch build/typing/wiremark/__init__.py
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/typing/wiremark/$$package; done
	$(BIN)/mypy

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Wiremark needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml ops/constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, which takes a minute or two."
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml ops/constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	touch $@ .venv/installed
