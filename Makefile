PYTHON ?= python3
PYTHONS ?= python3.11 python3.13
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

.PHONY: install demo test test-slow lint tutorials docs validate benchmark test-install test-minimum

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("phenoz needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

demo: $(INSTALLED)
	$(BIN)/phenoz demo --output demo

test: $(INSTALLED)
	$(PYTEST) --dist loadfile -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

test-install:
	tools/check_install.sh $(PYTHONS)

test-minimum:
	tools/check_minimum.sh $(firstword $(PYTHONS)) $(ONLY)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

validate: $(INSTALLED)
	$(BIN)/python validation/run.py $(ONLY)

benchmark: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/run.py

tutorials: $(INSTALLED)
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python tools/run_tutorials.py

docs: tutorials
	$(BIN)/python tools/configuration_page.py > docs/configuration.md
	$(BIN)/mkdocs build --strict
