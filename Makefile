# Every target sets up what it needs. Only Python 3.11 or later has to be there already.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt
WORKERS ?= 3
# The tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-cluster test lint programs unit long faults constraints

demo: .venv/installed  ## Tune a small local program, with no cluster
	$(BIN)/kubetrial demo

demo-cluster: .venv/installed  ## Tune nginx on a throwaway cluster, or with CONTEXT=name on yours
ifdef CONTEXT
	$(BIN)/kubetrial run examples/nginx/experiment.yaml --new --context '$(CONTEXT)'
else
	tools/with-cluster.sh $(BIN)/kubetrial run examples/nginx/experiment.yaml --new
endif

test:  ## Everything that CI runs
	$(MAKE) --no-print-directory --jobs 2 --output-sync lint programs
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(OPTIONS)

unit: .venv/installed-for-tests  ## The quick tests that need no server
	$(BIN)/pytest -n 2 --dist worksteal -m 'not (cluster or service or slow)' $(OPTIONS)

long: .venv/installed-for-tests programs  ## The tests that are too slow for CI
	tools/provision.sh applications
	tools/provision.sh kernel
	$(BIN)/pytest -n $(WORKERS) --dist worksteal --long -m 'long and not alone' $(OPTIONS)
	$(BIN)/pytest --long -m alone $(OPTIONS)

faults: .venv/installed-for-tests programs  ## The whole fault suite
	$(BIN)/pytest -n $(WORKERS) --dist worksteal --long tests/faults $(OPTIONS)

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

programs:
	tools/provision.sh programs

constraints: $(BIN)/uv  ## Pin the newest versions that pyproject.toml allows
	$(BIN)/uv pip compile --quiet --all-extras --no-header --no-annotate pyproject.toml > constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit("kubetrial needs Python 3.11 or later: set PYTHON" * (sys.version_info < (3, 11)) or 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e .
	@touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[test]'
	@touch $@
