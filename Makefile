PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: train test lint bench check-device

train: .venv/.installed  ## make train ARGS="model=yolo_resnet18 seed=1"
	$(BIN)/python -m yolo_lightning.train $(ARGS)

test: .venv/.installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

check-device: .venv/.installed
	$(BIN)/python benchmarks/check_device.py

bench: .venv/.installed  ## make bench VOC=path/to/VOCdevkit
	for each in training loading commands; do $(BIN)/python benchmarks/$$each.py "$(VOC)" || exit; done

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@ .venv/.installed

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --upgrade pip
