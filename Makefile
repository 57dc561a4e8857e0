PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --quiet -rs

.PHONY: demo test test-slow lint test-lowest test-deploy bench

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
	$(PYTEST) -m 'not slow and not deploy'

# The tests that start many processes (schedulers, an S3 server, a browser) or need large tables.
test-slow: .venv/installed-test
	$(PYTEST) -m 'slow and not deploy'

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo, with every measure and output, on the lowest version of each dependency. Those need Python 3.11 or 3.12.
test-lowest:
	$(PYTHON) -m venv .tools/lowest
	$(PYTHON) tests/deploy/lowest.py >.tools/lowest/constraints.txt
	.tools/lowest/bin/pip install --quiet --upgrade pip
	.tools/lowest/bin/pip install --quiet --no-compile --constraint .tools/lowest/constraints.txt --editable '.[s3,http,delta,xarray,hpc]'
	NUMBA_CACHE_DIR=.tools/lowest/compiled .tools/lowest/bin/daskcomplexity demo --workers 1 --overwrite --output .tools/lowest/run.zarr \
		--measures $$(.tools/lowest/bin/python -c 'from daskcomplexity.settings import MEASURES; print(*MEASURES)') \
		--report .tools/lowest/report.html --export .tools/lowest/rows.parquet

test-deploy: .venv/installed-test
	tests/deploy/run.sh

bench: .venv/installed
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/speed.py $(if $(DATA),--data $(DATA))
