# Every target does its own set-up. A machine needs only make and Python 3.11 or newer.

PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
SOURCES := apps workflows tasks src

# Most tests wait on daemons, so four run at once even on two cores.
PYTEST := $(BIN)/pytest -n 4 --dist loadgroup

LAB_PACKAGES := slurmctld slurmd slurm-client munge supervisor iproute2 procps
TEST_PACKAGES := $(LAB_PACKAGES) redis-server systemd chromium slurmdbd mariadb-server psmisc e2fsprogs openssl \
	openssh-server openssh-client chromium-driver git curl jq

# The demo extra fetches Redis, and is large.
RUNTIME := .venv/has-$(if $(shell command -v redis-server),base,demo)
EXTRAS_base := [api]
EXTRAS_demo := [api,demo]
EXTRAS_dev := [demo,dev]
EXTRAS_bench := [bench]

.PHONY: help demo test test-all lint bench

help:
	@echo 'make demo      the whole system on this machine; ARGS=--keep stays up, ARGS=--real uses Slurm'
	@echo 'make test      the tests; ARGS goes to pytest'
	@echo 'make test-all  also the long tests, then the others again with labs on Slurm 24.11'
	@echo 'make lint      ruff, mypy and import-linter'
	@echo 'make bench     the benchmarks; ARGS goes to them'

demo: $(RUNTIME)
	$(if $(filter --real,$(ARGS)),@sh ops/install-debian-packages.sh $(LAB_PACKAGES))
	@$(BIN)/slurmroll demo $(ARGS)

test: .venv/has-dev
	@sh ops/install-debian-packages.sh $(TEST_PACKAGES)
	$(PYTEST) $(ARGS)

test-all: .venv/has-dev
	@sh ops/install-debian-packages.sh $(TEST_PACKAGES) debootstrap
	$(PYTEST) -m '' $(ARGS)
	SLURMROLL_LAB_SLURM=24.11 $(PYTEST) $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/has-bench
	@sh ops/install-debian-packages.sh $(LAB_PACKAGES) redis-server openssh-server openssh-client
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(or $(PYTHON),$(error slurmroll needs Python 3.11 or newer; name one with PYTHON=...)) -m venv .venv

.venv/has-base .venv/has-demo .venv/has-dev .venv/has-bench: .venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing slurmroll into .venv'
	@$(BIN)/pip install -qq --disable-pip-version-check -c constraints.txt -e '.$(EXTRAS_$*)'
	@$(BIN)/python -m compileall -q $(SOURCES)
	@touch $@
