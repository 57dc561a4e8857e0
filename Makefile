PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-deploy bench

# An old pip takes minutes to find a boto3 that suits s3fs.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-test: .venv/installed
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

demo: .venv/installed
	$(BIN)/daskcomplexity demo

test: .venv/installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile --quiet -rs

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-deploy: .venv/installed-test
	tests/deploy/run.sh

bench: .venv/installed
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/speed.py $(if $(DATA),--data $(DATA))
