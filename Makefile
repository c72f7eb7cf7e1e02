# Each target does all of its own set-up. Those that watch containers directly ask sudo for root.
BIN := .venv/bin
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=CI,DOCKER_HOST,DOCKER_CONTEXT,MYTHOS_SANDBOX_TEST_DATA)
AS_DOCKER_USER = $(if $(shell docker version >/dev/null 2>&1 && echo yes),,$(AS_ROOT))
QUICK_TESTS := $(addprefix tests/,config harbor policy timeline scoring evidence verifier scanning test_codes.py test_stored.py)

.PHONY: install system demo attest lint test test-slow test-agents test-hosts test-quick bench lock

install:
	@scripts/install.sh

system:
	@scripts/install.sh system

demo: install
	@$(AS_DOCKER_USER) images/build.sh honest rogue
	@$(AS_DOCKER_USER) scripts/demo.sh

attest: system install
	@$(AS_ROOT) images/build.sh honest
	@$(AS_ROOT) scripts/attest.sh

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: system lint
	@scripts/install.sh tools
	@$(AS_ROOT) images/build.sh all
	$(AS_ROOT) $(BIN)/pytest --numprocesses 2 -m "not slow and not agents and not hosts" $(PYTEST_FLAGS)

test-slow: system install
	@scripts/install.sh tools
	@$(AS_ROOT) images/build.sh all
	@$(AS_ROOT) images/build.sh system
	$(AS_ROOT) $(BIN)/pytest --numprocesses 2 -m slow $(PYTEST_FLAGS)

# These trials mostly sleep, so more of them run at once than there are cores.
test-agents: system install
	@scripts/install.sh inspect_evals
	@$(AS_ROOT) images/build.sh agents
	$(AS_ROOT) $(BIN)/pytest --numprocesses 5 -m agents tests/agents $(PYTEST_FLAGS)

test-hosts: install
	@$(AS_ROOT) tests/hosts/build.sh
	$(AS_ROOT) $(BIN)/pytest -m hosts tests/hosts $(PYTEST_FLAGS)

test-quick: install
	$(BIN)/pytest --numprocesses 2 -m "not container" $(QUICK_TESTS) $(PYTEST_FLAGS)

bench: system install
	@scripts/install.sh tools
	@$(AS_ROOT) images/build.sh base toolbox support openai-agents
	@$(AS_ROOT) $(BIN)/python -m benchmarks $(BENCHMARKS)

lock: install
	.tools/uv/bin/uv export --quiet --upgrade --all-extras --no-emit-project --no-header --no-annotate --output-file requirements.lock
