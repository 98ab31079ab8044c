# Every target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint format bench gpu-check results boxes photos fields aerial instances calibration labels which video appearances schedules clean

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/cvae-ground fit --config demo.yaml
	$(BIN)/cvae-ground test --java false

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: install
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.extraction

gpu-check: install
	$(BIN)/python -m benchmarks.gpu_check

results: install
	$(BIN)/python -m benchmarks.results --root "$(DATA)"

boxes: install
	$(BIN)/python -m benchmarks.boxes --root "$(DATA)"

photos: install
	$(BIN)/python -m benchmarks.photos --root "$(DATA)"

fields: install
	$(BIN)/python -m benchmarks.fields --root "$(DATA)"

aerial: install
	$(BIN)/python -m benchmarks.aerial --root "$(DATA)"

instances: install
	$(BIN)/python -m benchmarks.instances --root "$(DATA)"

calibration: install
	$(BIN)/python -m benchmarks.calibration --root "$(DATA)"

labels: install
	$(BIN)/python -m benchmarks.labels --root "$(DATA)"

which: install
	$(BIN)/python -m benchmarks.which --root "$(DATA)"

appearances: install
	$(BIN)/python -m benchmarks.appearances --root "$(DATA)"

video: install
	$(BIN)/python -m benchmarks.video --root "$(DATA)"

schedules: install
	$(BIN)/python -m benchmarks.schedules --root "$(DATA)"

clean:
	rm -rf .venv .mypy_cache .pytest_cache .ruff_cache dist bench.json gpu-check.txt
