PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench trial

demo: .venv/installed
	@$(BIN)/gungnir demo

# An editable install compiles nothing, and the tests start hundreds of interpreters.
test: .venv/installed-test $(if $(shell command -v npm),node_modules/installed)
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto --dist worksteal

lint: .venv/installed-lint node_modules/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	npm run --silent lint

bench: .venv/installed
	$(BIN)/python -m benchmarks

trial: .venv/installed-test
	$(BIN)/python -m trials

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test,$*]'
	@touch $@

node_modules/installed: package.json
	npm install --silent --no-audit --no-fund
	@touch $@
