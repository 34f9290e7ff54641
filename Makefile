# PYTHON= names the interpreter. Without it, a .venv that works is kept, and a new one gets python3.
BIN := .venv/bin

.PHONY: demo test quick lowest benchmark gpu lint format stubs redis always

demo: .venv/.demo
	$(BIN)/evenhand fit examples/votes.csv --baseline steady

test: .venv/pyvenv.cfg .venv-protos/pyvenv.cfg redis lint
	$(BIN)/pytest -n 3 --dist loadfile --timeout 240

quick: .venv/pyvenv.cfg redis .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile --timeout 240 -m 'not slow and not real_model'

lint: .venv-protos/.ready .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	scripts/stubs.sh --check
	$(BIN)/python scripts/blocking_client.py --check
	$(BIN)/python scripts/reference.py --check

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

stubs: .venv-protos/.ready .venv/.dev
	scripts/stubs.sh
	$(BIN)/python scripts/blocking_client.py
	$(BIN)/python scripts/reference.py

redis:
	scripts/install-redis.sh

# Checked on every run, but written only with a new environment, which then needs its packages.
$(addsuffix /pyvenv.cfg,.venv .venv-protos .venv-lowest .venv-arena): always
	@"$(or $(PYTHON),python3)" scripts/environment.py $(@D) "$(PYTHON)"

.venv/.demo: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(BIN)/pip install -q -c constraints.txt -e '.[worker,judge,forward]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/.demo

# The generator sets users' minimum grpcio and protobuf, so an old one lives apart.
.venv-protos/.ready: .venv-protos/pyvenv.cfg
	.venv-protos/bin/pip install -q grpcio-tools==1.66.2 mypy-protobuf==3.6.0 buf-bin==1.75.0
	touch $@

# The service, boards, a judging run and the file formats, on the lowest versions that pyproject.toml allows.
lowest: .venv-lowest/pyvenv.cfg redis .venv-lowest/.ready
	.venv-lowest/bin/pytest -q --timeout 240 tests/serve tests/boards tests/gateway/test_boards.py \
	  tests/cli tests/judges tests/files tests/forward

.venv-lowest/.ready: Makefile pyproject.toml constraints.txt scripts/lowest.py .venv-lowest/pyvenv.cfg
	.venv-lowest/bin/python scripts/lowest.py > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install -q -c constraints.txt -r .venv-lowest/pins.txt -e '.[worker,judge,forward]' \
	  huggingface-hub hypothesis junitparser openpyxl pandas playwright psutil pyarrow pytest pytest-timeout pyyaml \
	  scipy statsmodels tokenizers trustme
	touch $@

# The peers are no dependencies of Evenhand, and arena-rank's pins need an environment of their own.
benchmark: .venv/.dev .venv-arena/.ready redis
	$(BIN)/pip install -q scikit-learn evalica
	$(BIN)/python -m benchmarks.solver

# Without a GPU its tests would only skip, so that is checked first.
gpu: .venv/.dev redis
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("make gpu needs a CUDA device, and torch finds none")'
	$(BIN)/pytest -q --timeout 120 -m gpu
	$(BIN)/python -m benchmarks.gpu

.venv-arena/.ready: .venv-arena/pyvenv.cfg
	.venv-arena/bin/pip install -q arena-rank==0.1.1
	touch $@
