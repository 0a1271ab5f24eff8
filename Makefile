PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
DATA ?= data

.PHONY: demo test test-cluster test-gpu test-examples test-wheel lint docs benchmark

demo: $(VENV)/.product
	mkdir -p build
	$(BIN)/trueridge learn examples/diamonds.csv.gz --target price --max-rows 5000 \
		--output build/diamonds.model --report build/diamonds.html

# By default OpenBLAS's idle threads spin, which takes cores from the other test processes.
test: $(VENV)/.dev
	OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile \
		--ignore tests/gpu --ignore tests/manual/test_examples.py --ignore src/trueridge/_products/cuda \
		--ignore tests/products/test_dask.py

test-cluster: $(VENV)/.dev
	$(BIN)/pytest -q tests/products/test_dask.py

test-gpu: $(VENV)/.gpu
	$(BIN)/pytest -q tests/gpu

test-examples: $(VENV)/.dev
	$(BIN)/pytest -q tests/manual/test_examples.py

test-wheel:
	$(PYTHON) .ci/test_wheel.py

docs: $(VENV)/.docs
	$(BIN)/zensical build --strict --clean

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.gpu
	$(PIP) gpytorch himalaya
	$(BIN)/python -m benchmarks.speed $(DATA)

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.product
	$(PIP) --editable '.[dev]'
	touch $@

$(VENV)/.docs: $(VENV)/.dev
	$(PIP) --editable '.[docs]'
	touch $@

$(VENV)/.gpu: $(VENV)/.dev
	$(PIP) torch==2.13.0 --editable '.[gpu]'
	touch $@
