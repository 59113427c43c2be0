PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint wheel gpu-check

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

# The digits are public, so the demo may start afresh each time.
demo: install
	rm -rf runs/demo runs/demo.json
	$(BIN)/vpntk synthesize --data=digits --classes=0,1,2,3,4,5,6,7,8,9 --size=32 --channels=1 \
		--epsilon=10 --ledger=none --steps=240 --count=1280 --out=runs/demo
	$(BIN)/vpntk evaluate --synthetic=runs/demo/images --real=digits:test --steps=120 \
		--probe_images=0 --fine_tuning_steps=0 --out=runs/demo.json

test: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

wheel: install
	rm -rf build
	.ci/wheel $(abspath $(BIN))/python .

# GPU_PYTHON names an interpreter that has everything already; nothing is then installed.
# Some tests start processes of their own, so this one must not reserve the GPU's memory.
gpu-check: export XLA_PYTHON_CLIENT_PREALLOCATE ?= false
gpu-check: $(if $(GPU_PYTHON),,$(VENV)/cuda/.installed)
	$(or $(GPU_PYTHON),$(VENV)/cuda/bin/python) -m experiments.gpu_check $(ARGS)

# An environment of its own, so that `make test` stays on the CPU.
$(VENV)/cuda/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".[dev,cuda]"
	touch $@
