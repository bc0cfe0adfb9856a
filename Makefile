# Every target sets up what it needs: Python 3.12 and the packages go into .venv, by uv.
# If uv is not on the PATH, it is first installed into .tools.

PYTHON ?= python3
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)
BIN := .venv/bin

.PHONY: demo test lint test-slow test-install test-lowest bench bench-cluster validate install install-dev uv clean

demo: install
	$(BIN)/dirinet demo

test: lint
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p dirinet
	$(BIN)/lint-imports

test-slow: install-dev
	$(BIN)/pytest -m slow

# With the demo, which CI leaves out for its compiling.
WITH ?= demo
test-install: uv
	UV=$(UV) bash .ci/install-check $(WITH)

# The oldest versions that pyproject.toml allows, in an environment of their own.
test-lowest: uv
	UV=$(UV) bash .ci/lowest-check

# For some of them: make bench ONLY="complete gaps"
bench: install-dev
	$(BIN)/python -m benchmarks.run $(ONLY)

bench-cluster: install-dev
	$(BIN)/python -m benchmarks.cluster

# For some of its tables: make validate ONLY="checks coverage"
validate: install-dev
	$(BIN)/python -m benchmarks.validate $(ONLY)

install: uv
	@$(SYNC) --no-dev --inexact

install-dev: uv
	@$(SYNC)

# The editable install is a tree of links under build/, in which a deleted file leaves a stale one.
SYNC = test -d .venv || echo "Installing the packages into .venv"; find build -type l ! -exec test -e {} \; -delete 2>/dev/null; $(UV) sync --quiet --python "$$($(FIND_PYTHON))"
# pyenv's Python is used if it has one, since uv finds only the version that pyenv has selected.
FIND_PYTHON = ls "$$(pyenv root 2>/dev/null)"/versions/3.12*/bin/python 2>/dev/null | tail -1 | grep . || echo 3.12

uv:
	@$(UV) --version >/dev/null 2>&1 || (cd / && $(PYTHON) -m venv "$(CURDIR)/.tools" && "$(CURDIR)/.tools/bin/pip" install --quiet uv)

clean:
	rm -rf .venv .tools build dist *.egg-info dirinet-demo uv.lock .*_cache .hypothesis
