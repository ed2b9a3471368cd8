PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: up compiled test chaos lint conformance differential fuzz pins

up: compiled
	@PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python examples/tour.py

# Most tests wait for a server, so more run at once than there are cores. A file's tests share their servers.
test: lint compiled
	$(BIN)/pytest --numprocesses=3 --dist=loadfile

# make chaos [SEED=N] [MINUTES=10]
chaos: compiled
	$(BIN)/pytest tests/chaos/test_chaos.py --capture=no --chaos-minutes=$(or $(MINUTES),10) $(if $(SEED),--chaos-seed=$(SEED))

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# make conformance SUITE=queue|eventing|kafka-users [CASES=DIR]
conformance: $(INSTALLED)
	$(BIN)/pytest tests/conformance/$(subst -,_,$(SUITE)) $(if $(CASES),--cases="$(abspath $(CASES))")

# Where Python may not write bytecode by itself, each start would compile the whole package anew.
compiled: $(INSTALLED)
	@$(BIN)/python -m compileall -q src

# make fuzz [TARGETS="yaml cesql"] [SECONDS=60]
fuzz: $(INSTALLED)
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt --group fuzz
	$(BIN)/python -m tests.fuzz $(TARGETS) $(if $(SECONDS),--seconds=$(SECONDS))

# make differential BINARY=KUEUE CHECKOUT=KUEUES_SOURCE DIR=FOR_RECORDINGS [OPTIONS=--help]
differential: compiled
	$(BIN)/python -m tests.conformance.queue.differential "$(DIR)" $(OPTIONS) \
	  --kueue-crds="$(CHECKOUT)/config/components/crd/bases" \
	  --kueue-command='$(BIN)/python -m benchmarks.peers.kueue "$(BINARY)" "$(CHECKOUT)" --config {config}'

pins: $(INSTALLED)
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --group fuzz --universal --no-header --no-annotate --quiet -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt --group dev -e '.[testing,top]'
	@touch $@

include benchmarks/bench.mk
