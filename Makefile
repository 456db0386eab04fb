PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench sweep sanitize

demo: $(VENV)/installed
	$(BIN)/python -m examples.demo $(IMAGES)

test: $(VENV)/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 8

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks $(ARGS)

sweep: $(VENV)/installed
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.first_call

# With the caching allocator on, a stray access would land in its pool and go unseen.
sanitize: $(VENV)/installed
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 \
		--kernel-name 'regex=^(pyr|laplacian|pointwise)_' \
		$(BIN)/python -m pytest -m "ragged and gpu"

$(VENV)/installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
