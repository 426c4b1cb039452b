# Each target sets up what it needs on a fresh Debian 12 machine. docs/development.md lists them.

PYTHON ?= /usr/bin/python3
# The newest JAX needs a newer Python than Debian 12 has.
NEWEST_PYTHON ?= python3.13
# The Python of the machine that gets `make gpu-bundle`. By default micromamba installs version 3.12.
BUNDLE_PYTHON ?= build-bundle/conda/bin/python3.12
# For each parser.
FUZZ_SECONDS ?= 20

PACKAGES := clang-22 lld-22 llvm-22-dev libclang-rt-22-dev clang-tidy-22 clang-format-22 ccache \
            cmake ninja-build git python3-dev python3-venv libxxhash-dev libfmt-dev libcli11-dev \
            libflatbuffers-dev flatbuffers-compiler libgtest-dev libgmock-dev libzstd-dev \
            zlib1g-dev libzip-dev libprotozero-dev nlohmann-json3-dev liblapack3 qemu-user \
            libstdc++-12-dev-arm64-cross libstb-dev libgloo-dev patchelf pkgconf
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
TOOLCHAIN := -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
             $(foreach kind,EXE SHARED MODULE,-DCMAKE_$(kind)_LINKER_FLAGS=-fuse-ld=lld-22)
CONFIGURE := cmake -G Ninja -DCMAKE_BUILD_TYPE=Release -DPLIANT_TESTS=ON \
             -DCMAKE_C_COMPILER=clang-22 -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python $(TOOLCHAIN)
MEMORY_CHECKS := -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all
configure_sanitized = $(CONFIGURE) -B $(1) -DPLIANT_PYTHON=OFF -DCMAKE_BUILD_TYPE=None \
                      -DCMAKE_CXX_FLAGS="-O1 -g1 -DNDEBUG $(2)"
CTEST := ctest --output-on-failure --no-tests=error --timeout 2400 -j $(shell nproc) --test-dir
CXX_FILES = $(shell find include src tests examples -name '*.[ch]' -o -name '*.[ch]pp') \
            $(shell find src tests -name '*.cu' -o -name '*.cuh')
BIN := .venv/bin
PYTEST := pytest --quiet --tb=short --maxfail=12 --numprocesses=$(shell nproc) --dist=worksteal
QUICK := -m 'not (slow or download or large)'
ASSEMBLE := PYTHONPATH=benchmarks $(BIN)/python -m accelerator.assembler
# In a folder that stays, pip's builds find each other's work.
PIP_BUILD := CMAKE_CXX_COMPILER_LAUNCHER=ccache SKBUILD_BUILD_DIR=build-wheel/tree
LAST_COMMIT := $(CURDIR)/build-wheel/last-commit
# Lets ccache keep what is compiled with a precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros
# Spares ccache a run of the preprocessor for each file that it does not have.
export CCACHE_DEPEND := 1
# The tests start hundreds of Python processes, which would each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

SLOW_CHECKS := check-slow check-sanitizers check-threads check-fuzz check-tidy check-install \
               check-package check-newest-jax check-examples check-large check-library \
               check-emulator check-bridge check-gpu check-gpu-bundle

.PHONY: build build-all demo benchmark runtime-aarch64 gpu-emulator gpu-bundle wheel test test-cpp \
        test-python test-plugin test-gpu lint format compare check-full $(SLOW_CHECKS) last-commit setup packages
.NOTPARALLEL:

# Afterwards .venv has `import pliant` and the `pliant` command, and `ninja -C build` updates both.
build: build/build.ninja $(BIN)/pliant
	ninja -C build pliant_cli pliant_python

build-all: build/build.ninja $(BIN)/pliant gpu-emulator
	ninja -C build

demo: build
	$(BIN)/python examples/demo.py

# docs/performance.md says what PARTS and OPTIONS may be.
benchmark: build gpu-emulator
	$(BIN)/python benchmarks/run.py $(PARTS) $(OPTIONS)

runtime-aarch64: | packages
	cmake -G Ninja -B build-aarch64 --toolchain cmake/aarch64.cmake -DPLIANT_RUNTIME_ONLY=ON \
	  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
	ninja -C build-aarch64

# With build/emulator on LD_LIBRARY_PATH, a program runs its PTX on the CPU.
gpu-emulator: build/emulator/build.ninja
	ninja -C build/emulator

# CASES may name a file of StableHLO's test cases, or a folder of such files.
gpu-bundle: build gpu-emulator build-bundle/native/build.ninja
	ninja -C build compiler_test_shared cuda_test_shared runtime_static
	PYTHONPATH=tests/python $(BIN)/python -c 'import devices; devices.Device("host", "build-bundle")'
	ninja -C build-bundle/native pliant_python
	$(BIN)/python tools/gpu_bundle.py $(if $(CASES),--cases $(CASES))

# auditwheel copies in each library that a Linux system need not have.
wheel: .venv/ready
	rm -f dist/*.whl build-wheel/*.whl
	$(PIP_BUILD) $(BIN)/pip wheel --quiet --no-deps -w build-wheel .
	$(BIN)/auditwheel repair -w dist build-wheel/*.whl
	$(BIN)/auditwheel show dist/*.whl

test: test-cpp test-python test-plugin test-gpu

test-cpp: build-all
	$(CTEST) build

test-python: build-all gpu-emulator
	$(BIN)/$(PYTEST) $(QUICK)

test-plugin: build gpu-emulator
	$(BIN)/$(PYTEST) $(QUICK) tests/python/plugin
	$(BIN)/$(PYTEST) $(QUICK) tests/python/plugin/on_gpu

# ptxas must accept the prebuilt kernels, and those that the check generates.
test-gpu: build-all
	rm -rf build/trace
	PLIANT_EMULATOR_TRACE=$(CURDIR)/build/trace $(BIN)/python tools/gpu_check.py --emulated --quick
	$(ASSEMBLE) build/src/compiler build/trace

# clang-tidy reads what the compiler saw, so this wants a whole build.
lint: build-all
	@clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(BIN)/python tools/tidy.py
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

format: .venv/ready
	clang-format-22 -i $(CXX_FILES)
	$(BIN)/ruff format

# Compares the machine code and plans of the commit BASE with those of HEAD, or of the working tree.
compare: build
	$(BIN)/python tools/compare_code.py $(or $(BASE),HEAD) $(HEAD)

check-full:
	tools/phases.sh --keep-going setup build-all test-cpp test-python test-plugin test-gpu lint \
	  $(SLOW_CHECKS)

check-slow: build-all runtime-aarch64
	$(BIN)/$(PYTEST) -m slow
	$(BIN)/$(PYTEST) -m slow tests/python/plugin
	$(BIN)/$(PYTEST) -m slow tests/python/plugin/on_gpu

check-sanitizers: gpu-emulator
	$(call configure_sanitized,build-sanitized,$(MEMORY_CHECKS))
	ninja -C build-sanitized
	$(CTEST) build-sanitized

check-threads: .venv/ready
	$(call configure_sanitized,build-threads,-fsanitize=thread)
	ninja -C build-threads threads_test
	build-threads/tests/threads_test

check-fuzz: build
	$(call configure_sanitized,build-fuzz,$(MEMORY_CHECKS) -fsanitize=fuzzer-no-link)
	ninja -C build-fuzz fuzz
	$(BIN)/python tests/fuzz/run.py build-fuzz --seconds $(FUZZ_SECONDS)

check-tidy: build-all
	$(BIN)/python tools/tidy.py --all

# For `pip install git+...`, pip clones into a new folder each time, where ccache finds nothing.
last-commit:
	rm -rf $(LAST_COMMIT)
	git clone --quiet . $(LAST_COMMIT)

check-install: wheel last-commit
	tools/check_install.sh $(PYTHON) $(CURDIR)/dist/*.whl
	$(PIP_BUILD) tools/check_install.sh $(PYTHON) $(LAST_COMMIT)

check-package: build
	ninja -C build runtime_static runtime_shared
	tools/check_package.sh

# The newest JAX has no Triton dialect, and Flax 0.12.12 cannot be imported beside it.
check-newest-jax: check-package runtime-aarch64 last-commit
	$(NEWEST_PYTHON) -m venv --clear build-newest-jax
	$(PIP_BUILD) build-newest-jax/bin/pip install --quiet '.[test]'
	build-newest-jax/bin/pip install --quiet --upgrade jax
	build-newest-jax/bin/pip list | grep '^jax'
	build-newest-jax/bin/$(PYTEST) -k 'not (flax or libraries.md)' \
	  --ignore tests/python/test_pallas_triton.py --ignore tests/python/test_modules.py
	build-newest-jax/bin/$(PYTEST) -k 'not flax' tests/python/plugin
	$(PIP_BUILD) tools/check_install.sh $(NEWEST_PYTHON) $(LAST_COMMIT)

check-examples: check-package
	$(BIN)/python tools/requirements.py examples | $(BIN)/pip install --quiet -r /dev/stdin
	$(BIN)/pytest -m download

check-large: build
	$(BIN)/pytest -m large

check-library: build
	$(BIN)/python tests/python/library_sweep.py

check-emulator: gpu-emulator
	ninja -C build/emulator emulator_test emulator_speed
	$(CTEST) build/emulator/tests
	$(BIN)/python tools/tidy.py --build build/emulator

# XLA's own client for GPUs runs on the emulator. It is kept out of .venv, where JAX would load it.
check-bridge: build gpu-emulator
	version=$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)') && \
	  $(BIN)/pip install --quiet --no-deps --upgrade --target build/emulator/xla/packages \
	    jax-cuda13-pjrt==$$version jax-cuda13-plugin==$$version
	for safe in 0 1; do \
	  PLIANT_SYNCHRONIZE=$$safe PLIANT_EMULATOR_DEVICES=2 $(BIN)/python tests/emulator/xla/run.py \
	    tests/python/gpu/bridge_checks.py --small || exit; \
	done

check-gpu: build-all
	rm -rf build/trace
	PLIANT_EMULATOR_TRACE=$(CURDIR)/build/trace PLIANT_TEST_PROGRAMS=2000 \
	  build/tests/compiler_test --gtest_filter=RandomPrograms.MatchOnTheGpu
	$(ASSEMBLE) build/trace
	$(BIN)/python benchmarks/run.py gpu_agreement gpu_counts
	$(BIN)/python tools/gpu_check.py --emulated

# The environment has only JAX and what that needs.
check-gpu-bundle: gpu-bundle
	$(BUNDLE_PYTHON) -m venv --clear build-bundle/user
	build-bundle/user/bin/pip install --quiet jax==0.11.2
	build-bundle/user/bin/python tools/gpu_check.py --emulated --quick --bundle dist/pliant-gpu.tar.gz

setup: .venv/ready

packages:
	@installed=$$(dpkg-query -W -f '$${Package} $${Status}\n' | sed -n 's/ .* ok installed$$//p'); \
	missing=$$(printf '%s\n' $(PACKAGES) | grep -vxF "$$installed"); \
	if [ -n "$$missing" ]; then \
	  $(SUDO) apt-get update && \
	  $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $$missing; \
	fi

.venv/ready: pyproject.toml | packages
	$(PYTHON) -m venv .venv
	$(BIN)/python tools/requirements.py test lint wheel | $(BIN)/pip install --quiet -r /dev/stdin
	touch $@

$(BIN)/pliant: | .venv/ready
	echo $(CURDIR)/build/python > $$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/pliant.pth
	ln -sf ../../build/pliant $@

build/build.ninja: | .venv/ready
	$(CONFIGURE) -B build

build/emulator/build.ninja: .venv/ready
	$(BIN)/python tools/requirements.py emulator | $(BIN)/pip install --quiet -r /dev/stdin
	cmake -G Ninja -S tests/emulator -B build/emulator $(TOOLCHAIN) \
	  -DCUDA_ROOT=$$($(BIN)/python -c 'import nvidia.cu13 as cuda; print(*cuda.__path__)')

build-bundle/conda/bin/python3.12:
	@command -v micromamba > /dev/null || \
	  { echo "Set BUNDLE_PYTHON to a Python 3.12 that has its headers, or install micromamba." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/build-bundle/conda --channel conda-forge python=3.12

# The bundle brings its own pytest and flatbuffers, which are plain Python.
build-bundle/native/build.ninja: pyproject.toml | .venv/ready $(filter build-bundle/%,$(BUNDLE_PYTHON))
	rm -rf build-bundle/venv build-bundle/packages build-bundle/native
	$(BUNDLE_PYTHON) -m venv build-bundle/venv
	$(BIN)/python tools/requirements.py | grep -E '^(nanobind|numpy)' | \
	  build-bundle/venv/bin/pip install --quiet -r /dev/stdin
	$(BIN)/python tools/requirements.py test | grep -E '^(pytest[^-]|flatbuffers)' | \
	  build-bundle/venv/bin/pip install --quiet --no-compile --target build-bundle/packages -r /dev/stdin
	cmake -G Ninja -B build-bundle/native -DCMAKE_C_COMPILER=clang-22 $(TOOLCHAIN) \
	  -DPLIANT_LIBRARY=$(CURDIR)/build/python/pliant/pjrt_c_api_pliant_plugin.so -DPython_EXECUTABLE=$(CURDIR)/build-bundle/venv/bin/python
