PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint lint-python lint-javascript bench trial

demo: .venv/installed
	@$(BIN)/gungnir demo

quick: .venv/installed-dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --quick -n auto --dist worksteal

# An editable install compiles nothing, and the tests start hundreds of interpreters.
test: .venv/installed-dev $(if $(shell command -v npm),node_modules/installed)
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto --dist worksteal

lint: lint-python lint-javascript

lint-python: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

lint-javascript: node_modules/installed
	npm run --silent lint

bench: .venv/installed
	$(BIN)/python -m benchmarks

trial: .venv/installed-dev
	$(BIN)/python -m trials

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test,lint]'
	@touch $@ .venv/installed

node_modules/installed: package.json
	npm install --silent --no-audit --no-fund
	@touch $@
