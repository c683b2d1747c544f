# Every target sets up what it needs in .venv. PYTHON picks the interpreter (3.11 or newer).
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
NATIVE := $(shell find rlkit_native -type f)
CXX_FILES := $(filter %.cpp %.h %.hpp,$(NATIVE))
# TensorRT-RTX builds engines without a GPU.
EXTRAS := dev,box2d,minigrid,video,tensorrt-rtx
# Experiments resume from their results, so each commit gets its own.
COMMIT = $(shell git describe --always --dirty)

export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint format wheel-smoke bench learning echorl asynchronous setup clean

demo: setup
	$(BIN)/python docs/examples/demo.py runs/demo

test: setup
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)

wheel-smoke: setup
	PYTHON=$(PYTHON) bash .ci/wheel-smoke

bench: .venv/.bench
	$(BIN)/python hub/benchmarks/speed.py
	$(BIN)/python hub/benchmarks/replay.py
	$(BIN)/python hub/benchmarks/hot_cold.py

learning: setup
	$(BIN)/python hub/benchmarks/learning.py --results runs/learning-$(COMMIT).jsonl

echorl: .venv/.bench
	$(BIN)/python hub/benchmarks/echorl.py --results runs/echorl-$(COMMIT).jsonl
	$(BIN)/python hub/benchmarks/echorl_report.py --results runs/echorl-$(COMMIT).jsonl --plots runs
	$(BIN)/python hub/benchmarks/replay_learning.py --results runs/replay_learning-$(COMMIT).jsonl

asynchronous: setup
	$(BIN)/python hub/benchmarks/asynchronous.py --results runs/asynchronous-$(COMMIT).jsonl

setup: .venv/.installed

.venv/.tools: constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --upgrade pip setuptools scikit-build-core pybind11
	touch $@

# Without build isolation, a change to the C++ recompiles only what it touches. The dependencies
# that come as source then need the setuptools above.
.venv/.installed: .venv/.tools pyproject.toml $(NATIVE)
	$(PIP) --no-build-isolation --config-settings build-dir=build/native --editable ".[$(EXTRAS)]"
	touch $@

.venv/.bench: .venv/.installed
	$(PIP) --no-build-isolation --config-settings build-dir=build/native --editable ".[bench]"
	touch $@

clean:
	rm -rf .venv build dist
