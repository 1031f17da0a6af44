PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv-floors

.PHONY: demo test test-floors test-gpu lint docs benchmark benchmark-gpu

demo: .venv/installed
	$(BIN)/ctsdk demo --force

test: lint
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

# The tests, or those in TESTS=..., with each dependency at the lowest version that pyproject.toml allows.
test-floors: $(FLOORS)/installed
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(FLOORS)/bin/pytest -q -n 2 --dist loadfile $(TESTS)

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

# The tools for testing have no floors, so they come in a second step that leaves the dependencies where they are.
$(FLOORS)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/pip install --quiet uv
	$(FLOORS)/bin/uv pip compile --quiet --python $(FLOORS) --resolution lowest-direct --extra astra --extra dask \
		--output-file $(FLOORS)/floors.txt pyproject.toml
	$(FLOORS)/bin/uv pip install --quiet --python $(FLOORS) --constraint $(FLOORS)/floors.txt --editable ".[test]" editables
	touch $@
