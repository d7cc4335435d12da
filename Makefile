# Each target does its own set-up. It uses the active environment if that has PyTorch, installing
# nothing into it; otherwise it makes VENV. The package is staged in build/site.
VENV ?= .venv
JOBS ?= $(shell nproc)

PYTHON ?= python3
ifneq ($(shell $(PYTHON) -c "import importlib.util as u; print(bool(u.find_spec('torch')))"),True)
  SYSTEM_PYTHON := $(PYTHON)
  override PYTHON := $(VENV)/bin/python
  ENVIRONMENT := venv
endif

MAKEFLAGS += --no-print-directory
export MAX_JOBS := $(JOBS)
# What the machine lacks of CMake and CUDA's headers comes from pip, into this folder.
TOOLS := $(CURDIR)/build/tools
export PATH := $(TOOLS)/cmake/data/bin:$(TOOLS)/bin:$(PATH)
WITH_TOOLS := PYTHONPATH="$(TOOLS)$(if $(PYTHONPATH),:$(PYTHONPATH))" $(PYTHON)
RUN := PYTHONPATH="$(CURDIR)/build/site$(if $(PYTHONPATH),:$(PYTHONPATH))" $(PYTHON)

# $(call need,MODULE[=PACKAGE]...) stops with the command to run if the environment lacks any of them.
need = @$(PYTHON) -c "import importlib.util as u, sys; \
  wanted = [name.split('=') for name in sys.argv[1:]]; \
  missing = ' '.join(names[-1] for names in wanted if not u.find_spec(names[0])); \
  sys.exit(f'Missing Python packages. Run: {sys.executable} -m pip install {missing}' \
           if missing else 0)" $(1)
# PYTEST_FLAGS may leave one of pytest's two runs with no test, for which its status is 5.
NONE_SELECTED = test $$? = 5 -a -n '$(firstword $(PYTEST_FLAGS))'
CUDA_MAJOR = $(shell $(PYTHON) -c "import torch; print((torch.version.cuda or '13')[:2])")

.PHONY: build demo docs test test-gpu bench bench-docs soak lint sanitize venv wheel clean

build: $(ENVIRONMENT)
	@mkdir -p build/site
	$(WITH_TOOLS) tools/build_tools.py "$(TOOLS)"
	$(WITH_TOOLS) -W ignore setup.py --quiet egg_info --egg-base build/site build --build-lib build/site

demo: build
	$(RUN) examples/demo.py

test: $(ENVIRONMENT)
	$(call need,pytest xdist=pytest-xdist hypothesis matplotlib numpy scipy expecttest transformers)
	$(MAKE) build
	cmake -S . -B build/cmake -DKEEL_TESTS=ON -DKEEL_BENCHMARKS=ON
	cmake --build build/cmake --parallel $(JOBS)
	ctest --test-dir build/cmake --output-on-failure --parallel $(JOBS) --progress
	OMP_NUM_THREADS=1 $(RUN) -m pytest -n $(JOBS) --dist worksteal -m "not exclusive" $(PYTEST_FLAGS) || $(NONE_SELECTED)
	OMP_NUM_THREADS=1 $(RUN) -m pytest -m exclusive $(PYTEST_FLAGS) || $(NONE_SELECTED)

# The same, but a test that would skip fails.
test-gpu: export REQUIRE_GPU := 1
test-gpu: test

# TRACES=folder also replays the memory snapshots in it. A miss fails the target only at the end.
bench: build
	$(call need,transformers cupy=cupy-cuda$(CUDA_MAJOR)x)
	cmake -S . -B build/cmake -DKEEL_BENCHMARKS=ON
	cmake --build build/cmake --parallel $(JOBS)
	@failed=; run() { echo; echo "== $$*"; $(RUN) "$$@" || failed="$$failed $$1"; }; \
	  for name in transforms transform_calls signal_operators signal_models programs call_cost \
	              patterns loops models host_memory callbacks sleep spill guard replay_speed; do \
	    run benchmarks/$$name.py; \
	  done; \
	  $(if $(TRACES),run benchmarks/replay.py "$(TRACES)";) \
	  test -z "$$failed" || { echo "Missed a target or failed:$$failed"; exit 1; }

# The tables and the plot, from benchmarks/results. FROM=folder first publishes a run's files.
bench-docs: $(ENVIRONMENT)
	$(call need,matplotlib)
	$(PYTHON) benchmarks/publish.py $(if $(FROM),"$(FROM)")

# Each of malloc's arenas keeps some freed memory, and the soak's new threads would visit them all.
soak: build
	MALLOC_ARENA_MAX=1 $(RUN) benchmarks/soak.py

# The manual, in build/docs. Its API pages are made from the built package's docstrings.
docs: $(ENVIRONMENT)
	$(call need,sphinx myst_parser=myst-parser furo breathe sphinx_copybutton=sphinx-copybutton)
	@command -v doxygen >/dev/null || { echo "Missing Doxygen. Run: apt install doxygen"; exit 1; }
	$(MAKE) build
	rm -rf build/docs build/doctrees
	$(RUN) -m sphinx --fail-on-warning --quiet --doctree-dir build/doctrees docs build/docs
	@echo "Open build/docs/index.html"

# Needs the compile commands of `make test`.
lint: $(ENVIRONMENT)
	$(call need,ruff mypy)
	git ls-files '*.h' '*.cpp' '*.cuh' | xargs clang-format --dry-run --Werror
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	$(PYTHON) .ci/check_includes.py
	.ci/tidy build/cmake $(JOBS)

# The layers that need no PyTorch, with the kernels in the emulator.
sanitize: sanitize-address sanitize-thread
sanitize-address: SANITIZERS := address,undefined
sanitize-thread: SANITIZERS := thread
sanitize-%:
	cmake -S . -B build/$* -DKEEL_PLUGIN=OFF -DKEEL_TESTS=ON \
	  -DKEEL_SANITIZE=$(SANITIZERS) -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG="-O1 -g1"
	cmake --build build/$* --parallel $(JOBS)
	ctest --test-dir build/$* --output-on-failure --parallel $(JOBS) --progress

# One wheel in dist/, for every release of PyTorch. It needs micromamba, and no PyTorch.
wheel:
	$(or $(SYSTEM_PYTHON),$(PYTHON)) -m venv build/wheel/venv
	build/wheel/venv/bin/python -m pip install --quiet -r tools/requirements.txt
	build/wheel/venv/bin/python tools/make_wheel.py $(WHEEL_FLAGS)

venv:
	@cmp -s requirements-dev.txt $(VENV)/requirements-dev.txt || { set -ex; \
	  $(or $(SYSTEM_PYTHON),$(PYTHON)) -m venv $(VENV); \
	  $(VENV)/bin/python -m pip install --quiet -r requirements-dev.txt; \
	  cp requirements-dev.txt $(VENV)/; }

clean:
	rm -rf build
