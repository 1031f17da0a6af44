PYTHON ?= python3
BIN := .venv/bin
PYTEST := CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

.PHONY: demo test test-all test-gpu lint docs benchmark benchmark-gpu

demo: .venv/installed
	$(BIN)/ctsdk demo --force

test: lint
	$(PYTEST) -m "not slow"

test-all: lint
	$(PYTEST)

test-gpu: .venv/installed-test
	CTSDK_REQUIRE_GPU=1 $(BIN)/pytest -q -m gpu -rs

docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

lint: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-benchmark
	$(BIN)/python benchmarks/projector.py
	$(BIN)/python benchmarks/reconstruction.py
	$(BIN)/python benchmarks/commands.py $(CTSDK_TEST_DATA)

benchmark-gpu: .venv/installed-astra
	$(BIN)/python benchmarks/gpu.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
