PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
BIN := $(VENV)/bin/
KIT ?= ../shared/kit
DOCTOR := .venv-doctor/bin/lerobot-doctor
INSTALL := $(BIN)python -m pip install --quiet -c constraints.txt

.PHONY: run setup test lab export examples bench interop proof

run: $(VENV)/base
	$(BIN)papermill nbs/build.ipynb -p dataset corr_v1

setup: $(VENV)/all

test: $(VENV)/all
	$(BIN)ruff check .
	$(BIN)ruff format --check .
	$(BIN)mypy
	$(BIN)lint-imports --no-cache
	$(BIN)python tests/export_in_sync.py
	$(BIN)nbdev_test
	$(BIN)pytest --numprocesses auto --dist loadfile

lab: $(VENV)/lab
	$(BIN)jupyter lab nbs/explore.ipynb --LabApp.news_url=None --LabApp.extension_manager=readonly \
		--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate

export: $(VENV)/all
	$(BIN)nbdev-clean
	$(BIN)nbdev-export

# Runs the source notebooks again and stores their outputs. NBS=nbs/05_steps/*.ipynb runs only those.
NBS ?= nbs/index.ipynb nbs/[0-9]*/*.ipynb
examples: export
	$(BIN)jupyter execute --inplace $(NBS)
	$(BIN)nbdev-clean

bench: $(VENV)/all .venv-lerobot-v3/ready $(DOCTOR)
	$(BIN)python benchmarks/build.py
	$(BIN)python benchmarks/export.py $(KIT) .venv-lerobot-v3/bin/python $(DOCTOR)
	$(BIN)python benchmarks/viewing.py

.PHONY: bench-checks
bench-checks: $(VENV)/all $(DOCTOR)
	$(BIN)python benchmarks/checks.py $(KIT) --doctor $(DOCTOR)

# PROOF="-p seeds 10" passes parameters to the notebook.
proof: $(VENV)/proof
	OMP_NUM_THREADS=1 $(BIN)papermill nbs/proof.ipynb $(PROOF)

interop: $(VENV)/all .venv-lerobot-v2.1/ready .venv-lerobot-v3/ready
	$(BIN)python tests/interop/run.py

$(BIN)python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("corrnb needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

# Each of these files marks an install as done.
$(VENV)/base: pyproject.toml constraints.txt | $(BIN)python
	$(INSTALL) -e .
	touch $@

$(VENV)/lab: pyproject.toml constraints.txt | $(BIN)python
	$(INSTALL) -e '.[lab]'
	touch $@

$(VENV)/proof: pyproject.toml constraints.txt | $(BIN)python
	$(INSTALL) -e '.[proof]'
	touch $@

$(VENV)/all: pyproject.toml constraints.txt | $(BIN)python
	$(INSTALL) -e '.[models,lab,export,cluster,collect,sim,proof,dev]'
	$(INSTALL) --no-deps openpi-client  # For the tests. It asks for NumPy 1, and works with 2.
	touch $(VENV)/base $(VENV)/lab $(VENV)/proof $@

$(DOCTOR):
	$(PYTHON) -m venv .venv-doctor
	.venv-doctor/bin/python -m pip install --quiet lerobot-doctor==0.2.0

.venv-lerobot-%/ready: tests/interop/environment.sh
	$< $* $(@D)
	touch $@
