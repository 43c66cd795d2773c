# Every target sets up .venv first. `make test PACKAGE=dist/NAME.whl` tests a wheel instead of the checkout.
PYTHON ?= python3
TORCH ?= torch==2.13.0
PACKAGE ?= --editable .
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

# Keeps the checkout from shadowing an installed wheel.
export PYTHONSAFEPATH := 1

.PHONY: demo test test-simulated-gpu test-lowest lint bench dist

demo: .venv/.installed
	$(BIN)/gadkit demo

test: .venv/.test
	$(PYTEST)

# It needs a CPU-only build of torch. tests/second_device.py says why the named tests cannot run there.
test-simulated-gpu: .venv/.test
	PYTHONPATH=tests $(PYTEST) -p second_device -m gpu \
		-k 'not (compiles or opcheck or stream or two_to_the_31 or every_peer)'

# Takes the wheel of `make dist`.
test-lowest: $(BIN)/pip
	$(BIN)/pip install uv
	UV=$(BIN)/uv PYTHON=$(BIN)/python scripts/check-lowest.sh dist/*.whl

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=plugins $(BIN)/lint-imports

# torch-scatter imports torch while it builds, so pip's isolation must be off.
bench: .venv/.bench
	$(BIN)/pip install 'setuptools>=77' wheel
	$(BIN)/pip install --no-build-isolation torch-scatter==2.1.2
	$(BIN)/pytest -q benchmarks --benchmark-columns min,median --benchmark-name short

dist: $(BIN)/pip
	$(BIN)/pip install build wheel 'auditwheel>=6; sys_platform == "linux"' 'patchelf; sys_platform == "linux"'
	scripts/build-dist.sh

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml setup.py CMakeLists.txt $(shell find csrc -type f) | $(BIN)/pip
	$(BIN)/pip install '$(TORCH)' $(PACKAGE)
	touch $@

.venv/.test .venv/.lint .venv/.bench: .venv/.%: .venv/.installed
	$(BIN)/pip install 'gadkit[$*]'
	touch $@
