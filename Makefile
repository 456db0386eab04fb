PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 16

OLDEST := torch==2.9.0 numba==0.62.0

.PHONY: demo test test-all test-gpu test-kernels test-versions lint bench sanitize

demo: $(VENV)/installed
	$(BIN)/python -m examples.demo $(IMAGES)

test: $(VENV)/installed
	$(PYTEST) -m "not slow"

test-all: $(VENV)/installed
	$(PYTEST) $(ARGS)

test-gpu: $(VENV)/installed
	$(PYTEST) -m gpu --every-case

# Most cases compile a kernel of their own, so pairs of options are left to test-gpu.
test-kernels: $(VENV)/installed
	$(PYTEST) -m "gpu and not pairwise" tests/kernels tests/ops

# Each torch brings its own Triton. The newest is looked up afresh every time.
test-versions:
	$(MAKE) test-all VENV=build/oldest TORCH="$(OLDEST)"
	rm -f build/newest/installed
	$(MAKE) test-all VENV=build/newest TORCH="--upgrade torch torchvision numba"

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Without a NAME, this lists them.
bench: $(VENV)/installed
	$(BIN)/python -m benchmarks $(or $(NAME),--help) $(ARGS)

# With the caching allocator on, a stray access would land in its pool and go unseen.
sanitize: $(VENV)/installed
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 \
		--kernel-name 'regex=^(pyr|gaussian|laplacian|collapse|subtract|blend|scale|mean|fill|mask|stitch|pointwise|reduce)_' \
		$(BIN)/python -m pytest -m "ragged and gpu" --every-case

# PyPI's Triton goes in only where torch brought none, so that it replaces no vendor's.
$(VENV)/installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]" $(TORCH)
	$(BIN)/python -c "import triton" 2>/dev/null || \
		$(BIN)/python -m pip install --quiet --editable ".[triton]"
	touch $@
