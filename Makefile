PYTHON ?= python3
BIN := .venv/bin
# uv unpacks torch several times as fast as pip. It does not add `editables`, which an editable install needs.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python .venv editables --editable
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

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/uv
	$(INSTALL) ".[$*]"
	touch $@
