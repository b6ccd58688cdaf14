PYTHON ?= python3
BIN := .venv/bin

.PHONY: generate test check format demo bench

# Many tests start a process, which would otherwise compile nd's sources again.
unexport PYTHONDONTWRITEBYTECODE

# The workers already fill the cores, and BLAS and OpenMP threads would only spin.
test: .venv/dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n logical --maxprocesses 4 --dist worksteal --durations 25

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# docs/ops.md and ops/__init__.pyi
generate: .venv/dev
	$(BIN)/python -m tools.generate

# make demo WAV=yours.wav
demo: .venv/demo
	@$(BIN)/python -m examples.demo $${WAV:+"$$WAV"}

# make bench ARGS="plain --rows vad,few"
bench: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[demo]"
	touch $@

# Importing OpenVINO reports usage to its makers, unless its telemetry package is absent.
.venv/bench: .venv/dev
	$(BIN)/pip install --quiet openvino
	$(BIN)/pip uninstall --quiet --yes openvino-telemetry
	touch $@
