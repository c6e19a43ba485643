PYTHON ?= python3
ENGINE ?= flink
DEMO ?= demo-output
BIN := .venv/bin
READY := .venv/.ready
MODELS_BIN := .venv-models/bin
MODELS_READY := .venv-models/.ready
INSTALL := -m pip install --quiet --disable-pip-version-check --no-deps
BY_FILE := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: setup setup-models demo test test-long test-trainers test-models test-installs test-engine lint bench generated lock

setup: $(READY)

# pip compiles bytecode as it installs; without it, importing TensorFlow takes four times as long.
$(READY): setup.py beam_pipeline/runners/pins.txt requirements-dev.txt
	@echo "Installing into .venv, which takes a few minutes the first time."
	@$(PYTHON) -m venv .venv
	@$(BIN)/python $(INSTALL) -r requirements-dev.txt
	@$(BIN)/python $(INSTALL) --no-build-isolation --editable .
	@$(BIN)/python -m compileall -q beam_pipeline launch tpuprep transforms
	@touch $@

# PyTorch is several GB, so it has an environment of its own.
setup-models: $(MODELS_READY)

$(MODELS_READY): setup.py requirements-models.txt
	@echo "Installing into .venv-models, which takes some minutes and about 8 GB the first time."
	@$(PYTHON) -m venv .venv-models
	@$(MODELS_BIN)/python $(INSTALL) -r requirements-models.txt
	@$(MODELS_BIN)/python $(INSTALL) --no-build-isolation --editable .
	@touch $@

# TensorFlow's own messages go to a log, which is shown only after a failure.
demo: $(READY)
	@$(BIN)/python examples/make_sample.py $(DEMO)/clips
	$(BIN)/tpuprep keywords --input $(DEMO)/clips --output $(DEMO)/dataset --features logmel --normalize corpus \
		--holdout validation=0.2 --overwrite
	@$(BIN)/python examples/demo.py $(DEMO)/dataset 2>$(DEMO)/log || { cat $(DEMO)/log; exit 1; }

test: $(READY)
	$(BY_FILE) -m "not long"

test-long: $(READY)
	$(BY_FILE) -m long

test-trainers: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 tests/trainers/test_*.py

test-models: $(MODELS_READY)
	$(MODELS_BIN)/python -m pytest --numprocesses 2 --dist loadfile --confcutdir tests/models tests/models/test_*.py

# Downloads the loader's dependencies into environments of their own.
test-installs: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 tests/installs/test_*.py

# Needs iproute2, Java 17 and Maven, which fetches the engine into .engine. ENGINE=spark runs Spark in Flink's place.
test-engine: $(READY) $(MODELS_READY)
	@$(BIN)/python -m tests.engine.alone $(ENGINE) -m pytest tests/engine/test_*.py
	@$(MODELS_BIN)/python -m tests.engine.alone $(ENGINE) -m pytest --confcutdir tests/models tests/models/on_engine.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

# The snapshot of the public surface only grows: what is new is merged into it.
generated: $(READY)
	$(BIN)/python docs/make_options.py
	$(BIN)/python -c 'from tests.surface import surface; print(*surface(), sep="\n")' \
		| LC_ALL=C sort --unique --output tests/surface.txt - tests/surface.txt

# Needs uv.
lock:
	$(COMPILE) setup.py --output-file beam_pipeline/runners/pins.txt
	$(COMPILE) setup.py requirements-dev.in --constraint beam_pipeline/runners/pins.txt --output-file requirements-dev.txt
	$(COMPILE) setup.py --extra models requirements-models.in --constraint requirements-dev.txt \
		--output-file requirements-models.txt
