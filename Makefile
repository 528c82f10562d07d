# SPDX-License-Identifier: BSD-2-Clause
# Short names for the CMake build. docs/development.md describes each target.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
SEEDS ?= 1 2 3
KILLS ?= 1000
BENCH_FLAGS ?= --chart docs/performance.svg
CONDA ?= $(BUILD)/conda
DEBIAN13 ?= /var/cache/verbatim/debian13

PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -B -m pytest --build=$(BUILD)
# One more than the cores, since tests wait much.
CTEST := ctest --output-on-failure --no-tests=error -j $$(($(JOBS) + 1)) $(CTEST_FLAGS) --test-dir
STRICT := -DVERBATIM_WERROR=ON -DVERBATIM_TESTS=OFF -DVERBATIM_LTO=OFF

# $(call build,DIRECTORY,TARGET,CMAKE FLAGS)
define build
	@cmake -S . -B $(1) --log-level=WARNING $(CMAKE_FLAGS) $(3) \
		$$(test ! -e $(1)/CMakeCache.txt && command -v ninja >/dev/null && echo -GNinja)
	cmake --build $(1) -j $(JOBS) --target $(2)
endef

.PHONY: all install package packages demo test test-conda test-debian13 test-address test-thread
.PHONY: test-slow stress interop bench lint portable clean
.NOTPARALLEL:

all:
	$(call build,$(BUILD),product)

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

package:
	@scripts/install-packages build package
	$(call build,$(BUILD),product)
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)

packages:
	@scripts/install-packages build

demo:
	@scripts/install-packages build demo
	$(call build,$(BUILD),product)
	@scripts/demo $(BUILD)/bin/verbatim

test:
	@scripts/install-packages build test
	$(call build,$(BUILD),all product)
	$(CTEST) $(BUILD)
	$(PYTEST)

test-address test-thread: test-%:
	@scripts/install-packages build test
	$(call build,$(BUILD)-$*,all,-DVERBATIM_SANITIZE=$*)
	$(CTEST) $(BUILD)-$*

# Installing the exporter's package would start it as a service, so it is only unpacked.
test-slow:
	@scripts/install-packages build test slow
	$(call build,$(BUILD),product)
	cd $(BUILD) && { test -d node-exporter || { apt-get download prometheus-node-exporter && \
		dpkg-deb -x prometheus-node-exporter_*.deb node-exporter; }; }
	$(PYTEST) --slow -m slow

test-conda:
	@scripts/install-packages build test
	$(call build,$(BUILD),product)
	scripts/install-conda $(CONDA)
	$(PYTEST) --conda=$(CONDA) -m conda

test-debian13:
	@scripts/install-packages debian
	scripts/in-debian trixie $(DEBIAN13) make demo test JOBS=$(JOBS) CMAKE_FLAGS='$(CMAKE_FLAGS)'

stress:
	@scripts/install-packages build test
	$(call build,$(BUILD),soak stress_cycles stress_unmapping)
	CYCLES=10000 scripts/in-private-fabric $(BUILD)/bin/verbatim $(BUILD)/tests/stress/test_cycles
	SOAK_SECONDS=30 scripts/in-private-fabric $(BUILD)/bin/verbatim $(BUILD)/tests/stress/test_unmapping
	@for seed in $(SEEDS); do for link in shm roce cluster; do \
		scripts/in-private-fabric $(BUILD)/bin/verbatim \
			$(BUILD)/tests/soak/soak $$link 16 $(KILLS) $$seed || exit; \
	done; done

interop:
	@scripts/install-packages build interop
	$(call build,$(BUILD),interop_verbs)
	tests/interop/modules $(BUILD)
	tests/interop/run $(BUILD)

bench:
	@scripts/install-packages build bench
	$(call build,$(BUILD),benchmarks)
	$(PYTHON) -B bench/run.py --build $(BUILD) $(BENCH_FLAGS)

lint:
	@scripts/install-packages build lint
	$(call build,$(BUILD),product)
	BUILD=$(BUILD) scripts/lint

portable:
	@scripts/install-packages build portable
	$(call build,$(BUILD)-clang,product,$(STRICT) -DCMAKE_C_COMPILER=clang)
	$(call build,$(BUILD)-aarch64,product,$(STRICT) -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake)

clean:
	rm -rf $(BUILD) $(BUILD)-address $(BUILD)-thread $(BUILD)-clang $(BUILD)-aarch64
