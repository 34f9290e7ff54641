PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick benchmark lint format stubs redis

demo: .venv/.demo
	$(BIN)/evenhand fit examples/votes.csv --baseline steady

test: lint redis
	$(BIN)/pytest -n 2 --dist loadfile --timeout 240

quick: .venv/.dev redis
	$(BIN)/pytest -q -n 2 --dist loadfile --timeout 240 -m 'not slow and not real_model'

lint: .venv/.dev .venv-protos/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	scripts/stubs.sh --check

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

stubs: .venv-protos/.ready
	scripts/stubs.sh

redis:
	scripts/install-redis.sh

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[worker,judge]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/.demo

# The generator sets users' minimum grpcio and protobuf, so an old one lives apart.
.venv-protos/.ready:
	$(PYTHON) -m venv .venv-protos
	.venv-protos/bin/pip install -q grpcio-tools==1.66.2 mypy-protobuf==3.6.0 buf-bin==1.75.0
	touch $@

# The peers are no dependencies of Evenhand, and arena-rank's pins need an environment of their own.
benchmark: .venv/.dev .venv-arena/.ready redis
	$(BIN)/pip install -q scikit-learn evalica
	$(BIN)/python -m benchmarks.solver

.venv-arena/.ready:
	$(PYTHON) -m venv .venv-arena
	.venv-arena/bin/pip install -q arena-rank==0.1.1
	touch $@
