PYTHON ?= python3
BIN := .venv/bin

# Quick tests that between them use every dependency.
FLOOR_TESTS := tests/core tests/cli tests/onnx/test_files.py tests/onnx/test_ops.py tests/keras/test_stored_weights.py \
	tests/keras/test_refusals.py tests/torch/test_weights.py tests/torch/test_living_in_torch.py \
	tests/numba/test_accuracy.py tests/demo/test_demo.py

.PHONY: generate quick test floors arm check format demo bench

# Many tests start a process, which would otherwise compile nd's sources again.
unexport PYTHONDONTWRITEBYTECODE

# The workers already fill the cores, and BLAS and OpenMP threads would only spin.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n logical --maxprocesses 4 --dist worksteal
ARM_PYTEST := OPENBLAS_NUM_THREADS=1 .venv/arm/bin/python -m pytest -q tests/numba/test_instructions.py tests/numba/test_arm.py

test: .venv/dev
	$(PYTEST) --durations 25

# The lowest version of every dependency and extra. torch's can take several GB: rm -r .venv/floors afterwards.
floors: .venv/floors/ready
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/floors/bin/pytest -q $(FLOOR_TESTS)

# Some tests on 64-bit Arm under qemu: on a CPU with dot products, and briefly on one without.
arm: export ND_CACHE_DIR := $(CURDIR)/.venv/arm/cache
arm: .venv/arm/ready
	QEMU_CPU=neoverse-n1 $(ARM_PYTEST)
	QEMU_CPU=cortex-a53 $(ARM_PYTEST) -k "instructions or integer"

# The core, the executor, graphs and the recurrent ops, without the sweeps, soaks and real models.
quick: .venv/dev
	$(PYTEST) tests/core tests/executor tests/graph tests/tensor tests/recurrent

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

.venv/floors/ready: pyproject.toml tools/floors.py
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) -m tools.floors > $(@D)/requirements.txt
	$(@D)/bin/pip install --quiet --no-compile --requirement $(@D)/requirements.txt --editable .
	touch $@

.venv/arm/ready: pyproject.toml tools/arm_python.sh
	PYTHON=$(PYTHON) tools/arm_python.sh $(@D) attrs rich ml_dtypes $$(grep -oE '(numpy|llvmlite|pytest)==[0-9.]+' $<)
	touch $@

# The first release, which one suite runs, needs numba.
# Importing OpenVINO reports usage to its makers, unless its telemetry package is absent.
.venv/bench: .venv/dev Makefile
	$(BIN)/pip install --quiet openvino jax==0.10.2 numba==0.68.1
	$(BIN)/pip uninstall --quiet --yes openvino-telemetry
	touch $@
