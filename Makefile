PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
# The version is in the name, so an environment of another Python version is replaced.
VENV_MARKER := .venv/python-$(PYTHON_VERSION)

.PHONY: demo test test-fast lint

demo: .venv/installed
	$(BIN)/sonoskill demo

test: .venv/installed-dev
	$(BIN)/pytest

test-fast: .venv/installed-dev
	$(BIN)/pytest -m 'not slow' --numprocesses auto --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(VENV_MARKER):
	@if $(PYTHON) -c '' 2>/dev/null; then $(PYTHON) -m venv --clear .venv; \
	elif command -v uv >/dev/null; then uv venv --clear --seed --python $(PYTHON_VERSION) .venv; \
	else echo "sonoskill needs Python $(PYTHON_VERSION): install it, or install uv (pipx install uv), which downloads it. Then run make again." >&2; exit 1; fi
	touch $@

.venv/installed: pyproject.toml $(VENV_MARKER)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml $(VENV_MARKER)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
