# Test processes start faster from cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
# Further versions of PostgreSQL are in folders that have this name, a hyphen and the version.
export POSTGRESQL ?= /opt/django-snowflake-postgresql
BIN = $(VENV)/bin
PYTEST = $(BIN)/pytest
MANAGE = $(BIN)/python example_project/manage.py

.PHONY: demo test acceptance coverage matrix postgresql chaos bench lint messages

demo: $(VENV)/.demo
	$(MANAGE) migrate --verbosity 0
	$(MANAGE) demo --port $(PORT)
	$(MANAGE) runserver 127.0.0.1:$(PORT)

test: $(VENV)/.test
	$(PYTEST) --numprocesses 4 --dist worksteal -m "not slow" $(ARGS)

acceptance: $(VENV)/.acceptance
	$(PYTEST) --numprocesses 4 --dist worksteal -m slow tests $(ARGS)

coverage: $(VENV)/.acceptance
	$(BIN)/coverage erase
	$(MAKE) test acceptance PYTEST="$(BIN)/coverage run -m pytest"
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

matrix: $(VENV)/.matrix
	$(BIN)/nox $(ARGS)

postgresql: $(VENV)/.acceptance $(POSTGRESQL)-14 $(POSTGRESQL)-18
	for version in 14 18; do \
	  PATH="$(POSTGRESQL)-$$version/bin:$$PATH" $(PYTEST) --numprocesses 4 -m postgresql tests $(ARGS) || exit; \
	done

$(POSTGRESQL)-%:
	micromamba create --quiet --yes --prefix $@ -c conda-forge postgresql=$*

chaos: $(VENV)/.acceptance
	$(BIN)/python -m tests.acceptance.chaos $(ARGS)

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build

messages: $(VENV)/.demo
	cd django_snowflake && $(abspath $(BIN))/django-admin makemessages -l ko --no-location --no-obsolete
	cd django_snowflake && $(abspath $(BIN))/django-admin compilemessages

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"

# Installs the package and one of the dependency groups in pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable ".[drf,ntp,postgres,public]" --group $*
	touch $@
