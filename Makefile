PYTHON ?= python3
# `make test CONSTRAINTS=` in a fresh clone takes the newest dependencies instead.
CONSTRAINTS ?= constraints.txt
BIN := .venv/bin
# Two workers, with one thread each for torch and BLAS.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile
# The oldest torch that the package supports, and the constraints that would clash with it.
OLD_TORCH := torch==2.6.0
PINNED_BY_TORCH := torch|triton|sympy

.PHONY: lab test test-old-torch sweeps quick lint book site record bench survey

lab: .venv/has-book  ## read and run the book; only a trusted chapter keeps its widgets after a reload
	$(BIN)/jupyter trust notebooks/[0-9][0-9]_*.ipynb >/dev/null
	PYTHONSTARTUP=$(CURDIR)/tools/lab/startup.py \
	$(BIN)/jupyter lab --ip=127.0.0.1 --allow-root --LabApp.app_settings_dir=tools/lab \
		--custom-css --ServerApp.tornado_settings static_custom_path=tools/lab \
		--LabApp.default_url=/lab/tree/notebooks/00_floats.ipynb $(LAB_FLAGS)

test: .venv/has-test  ## the tests, and every notebook under strict nbval
	$(PYTEST) --nbval --nbval-current-env --nbval-cell-timeout 300 -m "not sweep"

test-old-torch: BIN := .venv-old-torch/bin
test-old-torch: .venv-old-torch/ready  ## the tests of the tensor tools, on the oldest torch
	FPNOTES_OLD_TORCH=1 $(PYTEST) tests/tensors -m "not sweep"

sweeps: .venv/has-test  ## the longest tests: every float32, every op, every chapter with its fix undone
	$(PYTEST) tests -m sweep --dist load

quick: .venv/has-test  ## under a minute: no notebooks, no compilers, and no test marked slow
	$(PYTEST) tests --ignore tests/book --ignore tests/mlir -m "not slow and not sweep"

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

book: .venv/has-book  ## re-execute the notebooks in place
	$(BIN)/python tools/execute_book.py notebooks/*.ipynb

site: .venv/has-site  ## build the book and the docs into build/site, from the stored outputs
	$(BIN)/python -m sphinx -q -W -n -c docs -d build/doctrees . build/site

record: .venv/has-book  ## refresh the compiler listings that chapters show; needs MLIR
	$(BIN)/python tools/record_mlir.py

bench: .venv/has-test  ## time the exhaustive check, assert_ulp, a formula, assert_matches and diagnose; needs cc
	$(BIN)/python -m benchmarks.sweep $(BENCH_FLAGS)
	$(BIN)/python -m benchmarks.tensors cost
	$(BIN)/python -m benchmarks.matching
	$(BIN)/python -m benchmarks.diagnosing

survey: .venv/has-survey  ## measure the ML frameworks, and write docs/survey.md; needs g++
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.survey

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON=")'
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
	$(BIN)/pip install --editable '.[$*]' $(addprefix --constraint ,$(CONSTRAINTS))
	touch $@

.venv-old-torch/ready: pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(@D)
	sed -E '/^($(PINNED_BY_TORCH))==/d' $(CONSTRAINTS) </dev/null >$(@D)/constraints.txt
	$(@D)/bin/pip install --editable '.[torch]' $(OLD_TORCH) hypothesis pytest pytest-xdist \
		--constraint $(@D)/constraints.txt
	touch $@
