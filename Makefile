# make          builds the library and the programs into build/
# make bench    installs what is missing, builds, and runs a checked all-reduce sweep
# make test     installs what is missing, builds, and runs the tests
# make lint     installs what is missing, builds, and checks the source
# make install  copies what was built to PREFIX, by default /opt/lockstep
# make clean    removes the build folders

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
# Tests often sleep. On a GPU, one that fails would take the others with it.
TEST_JOBS ?= $(shell tools/has-gpu && echo 1 || echo 3)
BENCH_FLAGS ?= --ranks 2 -b 8 -e 64M -f 2 --volume 256M -T 60

CTEST = ctest --test-dir $(BUILD) --output-on-failure --no-tests=error

.PHONY: all bench test lint install clean
.NOTPARALLEL:

# $(1) says whether to build the tests. Our own MAKEFLAGS would override --parallel.
define build
cmake -S . -B $(BUILD) -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DLOCKSTEP_TESTS=$(1) $(CMAKE_FLAGS)
MAKEFLAGS=--no-print-directory cmake --build $(BUILD) --parallel $(JOBS)
endef

all:
	$(call build,OFF)

bench:
	@tools/install-deps build
	$(call build,OFF)
	tools/with-mps $(BUILD)/bin/all_reduce_perf $(BENCH_FLAGS)

test:
	@tools/install-deps build test
	@tools/install-deps network || echo "Without them, tests between hosts are skipped."
	@tools/install-deps guest || echo "Without QEMU, the tests on Soft-RoCE are skipped."
	$(call build,ON)
	tools/with-mps $(CTEST) -E Slow -j $(TEST_JOBS)
	@tools/why-skipped $(BUILD)
# These mostly sleep until a warning is due, so they run side by side.
	tools/with-mps $(CTEST) -R Slow -j 16
	@tools/why-skipped $(BUILD)
# Tests that kill a rank or trap skip themselves under MPS, which would spread the fault. So does
# the one in a container, whose /dev/shm is not the daemon's.
	@if tools/has-gpu; then $(CTEST) -R '^Gpu(Fatal|Container)'; fi

lint:
	@tools/install-deps build test lint
	$(call build,ON)
	tools/lint $(BUILD)

# It does not build, since under sudo it would not find nvcc, and would leave files of root's.
install:
	@test -e $(BUILD)/lib/libnccl.so.2 || { echo "Nothing is built yet: run make first." >&2; false; }
	cmake --install $(BUILD) $(if $(PREFIX),--prefix "$(PREFIX:~/%=$(HOME)/%)")

clean:
	rm -rf $(BUILD) build-release build-fuzz build-address build-thread
