PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin

.PHONY: demo test lint benchmark wheel site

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

wheel: $(VENV)/.wheel
	rm -rf build/wheel
	HATCH_BUILD_HOOKS_ENABLE=true "$(BIN)/python" -m build --wheel --outdir build/wheel
	PATH="$(BIN):$$PATH" auditwheel repair --plat manylinux_2_17_$$(uname -m) \
		--wheel-dir dist build/wheel/*.whl

site: $(VENV)/.docs
	"$(BIN)/mkdocs" build --strict

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/pip" install --quiet --editable .
	touch $@

$(VENV)/.tools: $(VENV)/.package
	"$(BIN)/pip" install --quiet --editable ".[test,lint]"
	touch $@

$(VENV)/.wheel $(VENV)/.docs: $(VENV)/.%: $(VENV)/.package
	"$(BIN)/pip" install --quiet --editable ".[$*]"
	touch $@
