PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# The tests start hundreds of processes, and without cached bytecode each takes twice as long to start.
unexport PYTHONDONTWRITEBYTECODE
BIN := $(VENV)/bin/
LEROBOT := .venv-lerobot-v3
DOCTOR := .venv-doctor/bin/lerobot-doctor
INSTALL := $(BIN)python -m pip install --quiet -c constraints.txt

.PHONY: run setup test test-source test-notebooks test-programs test-lerobot lab export examples bench bench-checks interop proof proof-act

run: $(VENV)/base
	$(BIN)papermill nbs/build.ipynb -p dataset corr_v1

setup: $(VENV)/all

# glibc would hand each large picture's memory back to the system, and the next picture would have to ask for it again.
test: export GLIBC_TUNABLES := glibc.malloc.mmap_threshold=1073741824:glibc.malloc.trim_threshold=1073741824

# Many tests wait for a browser or a process, so mypy and the notebooks run beside them.
test: $(VENV)/all
	$(BIN)ruff check .
	$(BIN)ruff format --check .
	$(MAKE) -j3 test-source test-notebooks test-programs

test-source: $(VENV)/all
	$(BIN)mypy
	$(BIN)lint-imports --no-cache
	$(BIN)python tests/export_in_sync.py

# One process, so that the libraries are imported and the examples are built only once.
test-notebooks: $(VENV)/all
	$(BIN)nbdev_test --n-workers 1

test-programs: $(VENV)/all
	$(BIN)pytest --numprocesses auto --dist loadfile --no-loadscope-reorder

# LeRobot's own classes on simulated servos. LeRobot needs an environment of its own.
test-lerobot: $(LEROBOT)/corrnb
	$(LEROBOT)/bin/python -m pytest --confcutdir tests/hardware tests/hardware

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

# The benchmarks use the conformance kit's real data where it is present, and simulated data where it is not.
# RUNS="FOLDER …" and SOURCE=FOLDER give them runs and a LeRobot dataset of your own.
KIT ?= ../shared/kit
SOURCE ?= $(wildcard $(KIT)/real/lerobot/*)

bench: RUNS ?= $(wildcard $(KIT)/real/runs/pi05_so101_cube_0 $(KIT)/real/runs/pi05_so101_cube_1)
bench: $(VENV)/all $(LEROBOT)/corrnb $(DOCTOR)
	$(BIN)python benchmarks/build.py
	$(BIN)python benchmarks/export.py $(RUNS) $(if $(SOURCE),--source "$(SOURCE)") \
		--lerobot $(LEROBOT)/bin/python --doctor $(DOCTOR)
	$(LEROBOT)/bin/python benchmarks/collect.py
	$(BIN)python benchmarks/viewing.py

bench-checks: RUNS ?= $(wildcard $(KIT)/real/runs/pi05_so101_cube_1 $(KIT)/real/runs/pi05_droid_container)
bench-checks: $(VENV)/all $(DOCTOR)
	$(if $(CORPUS),$(BIN)python benchmarks/corpus.py "$(CORPUS)" --doctor $(DOCTOR))
	$(BIN)python benchmarks/checks.py $(RUNS) --doctor $(DOCTOR)

# PROOF="-p seeds 20" passes parameters to the notebook.
proof: $(VENV)/proof
	OMP_NUM_THREADS=1 $(BIN)papermill nbs/proof.ipynb $(PROOF)

proof-act: $(LEROBOT)/corrnb
	$(MAKE) proof PROOF="-p act_seeds 1 $(PROOF)"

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

$(LEROBOT)/corrnb: $(LEROBOT)/ready pyproject.toml
	$(LEROBOT)/bin/python -m pip install --quiet 'lerobot[feetech,openarms]==0.7.1' -e '.[collect,export,sim]' pytest
	touch $@

.venv-lerobot-%/ready: tests/interop/environment.sh
	$< $* $(@D)
	touch $@
