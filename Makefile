PYTHON ?= python3
BIN := .venv/bin
# One more process than cores, since many tests wait while a run is measured.
JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
PYTEST = $(BIN)/pytest --numprocesses $(JOBS) --dist worksteal
TRY_BACKEND = .venv-conformance/bin/steadyrt bench demo:tiny --runs 1 --run-time 0.1 --backend

export ORT_DISABLE_TELEMETRY := 1
# The dev packages are compiled when first imported, which most of their modules never are.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint conformance schemas

demo: .venv/installed
	$(BIN)/steadyrt bench demo:cnn --backend onnxruntime --threads 1 --max-time 15

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

# Tests the TensorRT of this Python, and the trtexec on the PATH: make conformance PYTHON=python3.10
conformance:
	$(PYTHON) -m venv --system-site-packages .venv-conformance
	.venv-conformance/bin/pip install --quiet --editable '.[tensorrt]' hypothesis pytest
	$(TRY_BACKEND) tensorrt || $(TRY_BACKEND) trtexec
	.venv-conformance/bin/python -m pytest tests/conformance -m "gpu or trtexec" -v -rs

schemas: .venv/installed
	$(BIN)/python schemas/generate.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@
