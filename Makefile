PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
BASE := .venv/.base
READY := .venv/.installed
PARTS := "$(CURDIR)/.venv/parts"
CONTRACT := src/anymo/sync/chain
QUESTION := how are secrets redacted
E2E ?= $(HOME)/.cache/anymo-e2e
WINDOWS ?= $(HOME)/.cache/anymo-windows
export DIR Q DATA E2E WINDOWS

.PHONY: demo parts contract test test-windows lint docs bench bench-peers soak e2e

# Two installs must not write to .venv at once.
.NOTPARALLEL:

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) -e ".[dev]"
	@touch $@ $(BASE)

$(BASE): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) -e .
	@touch $@

# With DIR or Q it searches that folder, or for that question, instead.
demo: $(BASE)
ifeq ($(value DIR)$(value Q),)
	@$(BIN)/python examples/demo.py
else
	@$(BIN)/anymo search --workspace "$${DIR:-.}" --max-results 3 -- "$${Q:-$(QUESTION)}"
	@echo
	@$(BIN)/anymo context-pack --workspace "$${DIR:-.}" --budget 500 -- "$${Q:-$(QUESTION)}"
endif

# What the tests of the anchor, 0G, S3 and the console use. It needs npm and micromamba.
parts: $(READY)
	npm install --prefix $(PARTS) --silent --ignore-scripts --no-package-lock --no-audit \
		@foundry-rs/anvil@1.7.1 solc@0.8.39 @openzeppelin/contracts@5.7.0 \
		@0gfoundation/0g-ts-sdk@1.2.8 ethers@6.13.1 axe-core@4.14.1
	$(PIP) --no-deps --upgrade --target $(PARTS)/flow zg-storage==0.2.0
	test -x $(PARTS)/s3/bin/weed || micromamba create -qy -p $(PARTS)/s3 -c conda-forge seaweedfs

contract: parts
	NODE_PATH=$(PARTS)/node_modules node $(CONTRACT)/compile.js > $(PARTS)/AgentAnchor.json
	mv $(PARTS)/AgentAnchor.json $(CONTRACT)

# Tests start thousands of processes, and under PYTHONDONTWRITEBYTECODE each would compile anew.
test: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto --dist worksteal

test-windows: $(READY)
	$(BIN)/mypy --platform win32 --cache-dir "$$WINDOWS/mypy"
	$(BIN)/python tests/windows/wine.py "$$WINDOWS" python -m pytest -q -p no:cacheprovider \
		$(wildcard tests/windows/check_*.py)

soak: $(READY)
	$(BIN)/python tests/soak/soak.py 10000
	SOAK=1 $(BIN)/pytest -q -n auto tests/log/test_crashes.py tests/soak/test_fuzz.py

docs: $(READY)
	$(BIN)/python tests/surface.py
	$(BIN)/python benchmarks/plot.py

e2e: $(READY)
	$(PIP) -e ".[e2e]"
	test -d "$$E2E/llama" || micromamba create -qy -p "$$E2E/llama" -c conda-forge llama.cpp
	test -f "$$E2E/smol.gguf" || $(BIN)/python tests/e2e/local_model.py "$$E2E/smol.gguf"
	$(BIN)/pytest -q -rP --show-capture=stdout tests/e2e/check_local_model.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: parts

bench-peers: ONLY = peers
bench bench-peers: $(READY)
	@test -d "$$DATA" || { echo "Usage: make $@ DATA=folder (see docs/benchmarks.md)"; exit 2; }
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/run.py "$$DATA" $(ONLY)
