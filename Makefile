# Needs only Python 3.11 or later and make. Each target sets up what it uses in .venv.
PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv

.PHONY: demo test test-slow lint soak soak-kills soak-long soak-replay soak-upgrade lock

demo: .venv/.runtime
	$(BIN)/livebot demo

test: .venv/.dev
	$(BIN)/pytest -q -n 3

test-slow: .venv/.dev
	$(BIN)/pytest -q -m slow

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.dev
	$(BIN)/python -m tests.faults --seeds 25000

soak-kills: .venv/.dev
	$(BIN)/python -m tests.soak.kills

soak-long: .venv/.dev
	$(BIN)/python -m tests.soak.long_run

soak-replay: .venv/.dev
	$(BIN)/python -m tests.soak.replay $(or $(CANDLES),$(error Name a file: make soak-replay CANDLES=ETHUSDT-1m.csv))

RELEASED := 6d11ecf

soak-upgrade: .venv/.dev
	mkdir -p .tools/released && git archive $(RELEASED) | tar -x -C .tools/released
	$(MAKE) -C .tools/released .venv/.runtime
	$(BIN)/python -m tests.soak.upgrade $(CURDIR)/.tools/released/.venv/bin/python

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "livebot needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.runtime: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --require-hashes -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@

.venv/.dev: requirements-dev.txt .venv/.runtime
	$(BIN)/pip install --quiet --require-hashes -r requirements-dev.txt
	@touch $@

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

COMPILE = $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-annotate \
	--custom-compile-command "make lock" pyproject.toml

lock: $(UV)
	$(COMPILE) -o requirements.txt
	$(COMPILE) --all-extras --group dev --constraint requirements.txt -o requirements-dev.txt
	$(COMPILE) --extra ta --constraint requirements-dev.txt -o requirements-ta.txt
	$(COMPILE) --extra pools --constraint requirements-dev.txt -o requirements-pools.txt
