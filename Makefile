# Every target sets up what it needs in .venv. PYTHON picks the interpreter (3.11 or newer).
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
BARE := build/bare/bin/python
BARE_PIP := $(BARE) -m pip install --quiet --constraint constraints.txt
ROBOSUITE := build/robosuite/bin/python
PYTEST := $(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile
PLUGINS := $(wildcard plugins/*)
NATIVE := $(shell find rlkit_native -type f)
CXX_FILES := $(filter %.cpp %.h %.hpp,$(NATIVE) $(shell find deploy -type f))
SANITIZED_TESTS := tests/sanitized tests/kernels tests/xploit/storage tests/compatibility/test_checkpoints.py
SANITIZED_TESTS += tests/language/engine/test_cache.py
# TensorRT-RTX builds engines without a GPU.
EXTRAS := dev,docs,box2d,minigrid,video,tensorrt-rtx,language,quantize,remote,tensorboard,textworld,webshop
EXTRAS := $(EXTRAS),huggingface,ray,report,wandb
# Experiments resume from their results, so each commit gets its own.
COMMIT = $(shell git describe --always --dirty)

export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1
# The tests start hundreds of interpreters, and each would compile rlkit again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-plugins test-matrix test-runner test-extras test-robosuite test-cluster
.PHONY: test-slow test-sanitized
.PHONY: docs lint format wheel-smoke setup clean
.PHONY: bench learning scores exploration echorl asynchronous deployment engine language
.PHONY: cluster soak kills

demo: setup
	$(BIN)/python docs/examples/demo.py runs/demo

test: setup test-plugins
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

test-plugins: .venv/.plugins
	set -e; for plugin in $(PLUGINS); do $(PYTEST) -p tests.thrift $$plugin/tests; done

test-matrix: setup
	RLKIT_MATRIX=all $(BIN)/python -m pytest -q --numprocesses auto \
		tests/matrix tests/deploy/test_matrix.py tests/testing tests/plugin/test_new.py

# Needs micromamba, for ONNX Runtime's C++ library.
test-runner: setup
	deploy/build.sh
	RLKIT_RUNNER=$(CURDIR)/build/runner/install/bin/rlkit-run \
		$(BIN)/python -m pytest -q tests/deploy/test_runner.py

test-extras: .venv/.extras
	.ci/system-packages libegl1 libgl1-mesa-dri libosmesa6 libqt5gui5
	$(PYTEST) tests/extras

# The tokenizer is fetched first, as the tests have no network.
test-cluster: .venv/.plugins
	$(BIN)/python -c "import transformers, tests.language.support as s; \
		transformers.AutoTokenizer.from_pretrained(s.MODEL)"
	.ci/loopback $(BIN)/python -m pytest -q tests/cluster

# Python is not built with the sanitizers, so their run-time library has to be loaded first, and
# the C++ one with it for exceptions. Python and torch keep memory until exit, which is no leak.
test-sanitized: setup
	cmake -S rlkit_native -B build/sanitized -DRLKIT_SANITIZE=ON \
		-DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python \
		-Dpybind11_DIR=$$($(BIN)/python -m pybind11 --cmakedir)
	cmake --build build/sanitized --parallel $$(nproc)
	RLKIT_SANITIZED=$(CURDIR)/build/sanitized PYTHONPATH=$(CURDIR)/tests/sanitized/site \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
		$(BIN)/python -m pytest -q --capture=sys $(SANITIZED_TESTS)

# It runs on the kernels' references, to spare a second build of the extension.
test-robosuite: build/robosuite/.installed
	.ci/system-packages libegl1 libgl1 libgl1-mesa-dri
	RLKIT_NATIVE=0 $(ROBOSUITE) -m pytest -q tests/extras/robosuite

lint: .venv/.plugins
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy rlkit $(PLUGINS:%=%/src)
	$(BIN)/lint-imports

# mkdocstrings lays signatures out with the ruff on PATH.
docs: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)

wheel-smoke:
	PYTHON=$(PYTHON) bash .ci/wheel-smoke

bench: .venv/.bench
	$(BIN)/python hub/benchmarks/speed.py
	$(BIN)/python hub/benchmarks/latency.py
	$(BIN)/python hub/benchmarks/replay.py
	$(BIN)/python hub/benchmarks/pixels.py
	$(BIN)/python hub/benchmarks/hot_cold.py

learning: setup
	$(BIN)/python hub/benchmarks/learning.py --results runs/learning-$(COMMIT).jsonl

scores: .venv/.bench
	$(BIN)/python hub/benchmarks/scores.py --peer --results runs/scores-$(COMMIT).jsonl

exploration: setup
	$(BIN)/python hub/benchmarks/exploration.py --results runs/exploration-$(COMMIT).jsonl

echorl: .venv/.bench
	$(BIN)/python hub/benchmarks/echorl.py --results runs/echorl-$(COMMIT).jsonl
	$(BIN)/python hub/benchmarks/echorl_report.py --results runs/echorl-$(COMMIT).jsonl --plots runs
	$(BIN)/python hub/benchmarks/replay_learning.py --results runs/replay_learning-$(COMMIT).jsonl

asynchronous: setup
	$(BIN)/python hub/benchmarks/asynchronous.py --results runs/asynchronous-$(COMMIT).jsonl

soak: setup
	$(BIN)/python hub/benchmarks/soak.py dqn --leak --minutes 8 --results runs/soak-$(COMMIT).jsonl
	$(BIN)/python hub/benchmarks/soak.py --results runs/soak-$(COMMIT).jsonl

# Needs Linux, and `unshare --mount` for the disk that it fills.
kills: setup
	$(BIN)/python hub/benchmarks/kills.py --results runs/kills-$(COMMIT).jsonl

cluster: .venv/.bench
	.ci/loopback $(BIN)/python hub/benchmarks/cluster.py --results runs/cluster-$(COMMIT).jsonl

engine: setup
	$(BIN)/python hub/benchmarks/engine.py

# Needs the tasks' data: run `rlkit data alfworld webshop cruxeval arc` first.
language: .venv/.extras
	$(BIN)/python hub/benchmarks/language_learning.py --results runs/language_learning-$(COMMIT).jsonl
	$(BIN)/python hub/benchmarks/language_tuning.py --results runs/language_tuning-$(COMMIT).jsonl
	$(BIN)/python hub/benchmarks/language_table.py --results runs/language_table-$(COMMIT).jsonl

# The second environment has what a target machine would, and no torch.
deployment: .venv/.bench
	test -x $(BARE) || $(PYTHON) -m venv build/bare
	$(BARE_PIP) --requirement deploy/requirements.txt tensorrt-rtx cuda-bindings onnx
	$(BARE_PIP) "gymnasium[mujoco]" minigrid
	$(BARE_PIP) --no-deps --force-reinstall --config-settings wheel.cmake=false .
	$(BIN)/python hub/benchmarks/deployment.py $(BARE) --out runs/deployment-$(COMMIT)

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

.venv/.plugins: .venv/.installed $(PLUGINS:%=%/pyproject.toml)
	$(PIP) $(PLUGINS:%=--editable "%[test]")
	touch $@

.venv/.bench: .venv/.installed
	$(PIP) --no-build-isolation --config-settings build-dir=build/native --editable ".[bench]"
	touch $@

.venv/.extras: .venv/.installed
	$(PIP) --no-build-isolation --config-settings build-dir=build/native \
		--editable ".[alfworld,atari,bullet,dmc,envpool,procgen]"
	touch $@

# robosuite needs older versions of these two than the constraints give.
build/robosuite/.installed: constraints.txt pyproject.toml
	test -x $(ROBOSUITE) || $(PYTHON) -m venv build/robosuite
	grep -vE '^(mujoco|numpy)==' constraints.txt >build/robosuite/constraints.txt
	$(ROBOSUITE) -m pip install --quiet --constraint build/robosuite/constraints.txt \
		--config-settings wheel.cmake=false --editable ".[robosuite,video]" robosuite==1.5.2 \
		hypothesis psutil pytest
	touch $@

clean:
	rm -rf .venv build dist
