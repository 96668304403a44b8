PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/.package
	mkdir -p build
	cd build && "$(BIN)/python" ../examples/crabs.py

test: $(VENV)/.tools
	OPENBLAS_NUM_THREADS=1 "$(BIN)/pytest" -n auto --dist worksteal

lint: $(VENV)/.tools
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/python" .ci/check_stan.py

benchmark: $(VENV)/.tools
	"$(BIN)/python" -m benchmarks.peers

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/pip" install --quiet --editable .
	touch $@

$(VENV)/.tools: $(VENV)/.package
	"$(BIN)/pip" install --quiet --editable ".[test,lint]"
	touch $@
