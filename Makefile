# `make run` and `make test` need only Python 3.10 or later and make.
PYTHON ?= python3
FLAGS ?= --model=resnet50 --use_fp16
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# NVIDIA's libraries, where its driver is present (the second path is WSL's).
CUDA := $(if $(wildcard /proc/driver/nvidia/version /usr/lib/wsl/lib/libcuda.so*),[cuda])

.PHONY: run install test test-slow test-stacks lint schema images benchmark

run: install
	$(BIN)/python -m harness $(FLAGS)

install: .venv/installed$(if $(CUDA),-cuda)

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses=2 -m "not slow and not stacks"

test-slow: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses=2 -m slow

test-stacks: .venv/installed-dev .stacks/tf2.2/installed .stacks/tf2.15/installed
	$(BIN)/python -m pytest --numprocesses=2 -m stacks

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile.cuda Dockerfile.rocm

schema: install
	$(BIN)/python -c "import json; from harness.results.schema import schema; \
		print(json.dumps(schema(), indent=1))" > docs/record.schema.json

images:
	docker/try-images

benchmark: install
	$(BIN)/python -m benchmarks.peers $(PEERS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 10) else \
		"Python 3.10 or later is needed: make PYTHON=/path/to/python3")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. TensorFlow takes a few minutes the first time."
	$(PIP) --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(PIP) --editable ".[$*]"
	touch $@

# Old stacks, holding nothing of ours. Their CUDA wheels run on a CPU, as ROCm's cannot, and also
# list the GPU kernels of their day.
PYTHON_3_8 ?= python3.8
PYTHON_3_11 ?= python3.11

.stacks/tf2.2/installed:
	$(PYTHON_3_8) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet tensorflow==2.2.0 "protobuf<3.21" "numpy<1.19"
	touch $@

.stacks/tf2.15/installed:
	$(PYTHON_3_11) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet tensorflow==2.15.1
	touch $@
