# Every target sets up what it needs, in .venv.
PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# ONNX Runtime, the reference of tests and benchmarks, would otherwise report each use.
export ORT_DISABLE_TELEMETRY ?= 1

.PHONY: help demo test thorough packages lint format conformance random-graphs fuzz-runner bench-setup bench dist clean

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

demo: $(VENV)/.has-base ## classify handwritten digits with a small trained model
	@$(BIN)/python examples/digits/demo.py

test: $(VENV)/.has-test ## run the lit and pytest suites
	@# Tests start hundreds of interpreters, which may be told not to cache bytecode.
	@$(BIN)/python -m compileall -q dialects lowering passes runtime src tools
	$(BIN)/lit --succinct --verbose test/lit
	$(PYTEST) -m "not thorough"

thorough: $(VENV)/.has-test ## run the tests that simulate, sanitize, fuzz, benchmark or follow the docs
	$(PYTEST) -m thorough

packages: $(VENV)/.has-packages ## run magika and rapidocr on clmlc and on ONNX Runtime, and compare
	$(BIN)/python benchmarks/packages.py magika rapidocr --rounds 1

lint: $(VENV)/.has-dev ## check style, import boundaries and types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/pyright

format: $(VENV)/.has-dev ## fix what the linter can
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

conformance: $(VENV)/.has-test ## run all of ONNX's node tests
	$(BIN)/python -m clmlc.tools.conformance --jobs $(JOBS)

random-graphs: $(VENV)/.has-test ## compare 2,000 random graphs with ONNX Runtime
	$(BIN)/python -m clmlc.tools.random_graphs --jobs $(JOBS)

fuzz-runner: $(VENV)/.has-test ## fuzz the C runner's loader for ten minutes
	$(BIN)/python test/native/fuzz.py --seconds 600

bench-setup: $(VENV)/.has-bench ## install the peers that benchmarks/compare.py knows
	$(INSTALL) --no-deps openvino

bench: bench-setup ## time clmlc against its peers: make bench MODELS="models/*.onnx"
	$(BIN)/python benchmarks/compare.py --peer openvino $(or $(MODELS),examples/digits/digits.onnx)

dist: $(VENV)/.has-dev ## build the sdist and the wheel into dist/
	$(BIN)/python -m build

clean: ## remove what the other targets made
	rm -rf $(VENV) build dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("clmlc needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(VENV)/.has-base: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	$(INSTALL) --editable '.[intel]' || echo "Going on without Intel's OpenCL driver."
	@touch $@

$(VENV)/.has-%: $(VENV)/.has-base
	$(INSTALL) --editable '.[$*]'
	@touch $@
