PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.cache/bin:$(PATH)
BIN := .venv/bin
FAULT_TESTS := tests/faults tests/cluster tests/overload $(addprefix tests/kafka/test_,once.py periods.py regions.py)
# Tests start hundreds of processes, and each would compile the whole source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: reference overload soak stored-data api-baseline examples chaos test-deploy simulate run test test-kept test-faults test-kafka check bench stubs pins redis test-servers

run: .venv/installed redis
	$(BIN)/rankband up --demo

test: .venv/installed test-servers
	$(BIN)/pytest -n 2 --dist loadgroup --ignore tests/deploy --ignore tests/docs --ignore tests/stored \
		$(addprefix --ignore ,$(FAULT_TESTS))

# Real processes that are killed, frozen, cut off or overloaded.
test-faults: .venv/installed test-servers
	@scripts/need-program bubblewrap bubblewrap bwrap
	$(BIN)/pytest -n 2 --dist loadgroup $(FAULT_TESTS)

# Debian puts nginx in /usr/sbin, which only root has on PATH.
test-deploy: .venv/installed test-servers examples
	@scripts/need-helm
	@scripts/need-kubernetes
	@scripts/need-promtool
	@scripts/need-seaweedfs
	@scripts/need-program bubblewrap bubblewrap bwrap
	@PATH="$$PATH:/usr/sbin" scripts/need-program nginx-light nginx nginx
	@scripts/need-program chromium chromium chromium chromium-browser
	$(BIN)/pytest tests/deploy

# The manual's examples, and the stores that earlier versions wrote.
test-kept: .venv/installed test-servers
	$(BIN)/pytest -n 2 --dist loadgroup tests/docs tests/stored

examples: .venv/installed examples/typescript/node_modules/.package-lock.json
	@command -v go >/dev/null || { echo "The Go example needs Go 1.21 or later on PATH."; exit 1; }
	cd examples/go && ../../$(BIN)/buf generate && go build -buildvcs=false -o ../../.cache/bin/example-go .
	cd examples/typescript && ../../$(BIN)/buf generate && npm run -s build

examples/typescript/node_modules/.package-lock.json: examples/typescript/package-lock.json
	@command -v npm >/dev/null || { echo "The TypeScript example needs Node.js 20 or later on PATH."; exit 1; }
	cd examples/typescript && npm ci --silent --ignore-scripts --no-audit --no-fund

# The public API that `make check` keeps callers safe against. Renew it with each release.
api-baseline: .venv/installed
	$(BIN)/buf build --path protos/rankband/v1 --exclude-source-info -o protos/baseline.binpb

test-kafka: .venv/installed test-servers
	$(BIN)/pytest tests/kafka

check: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf breaking --against protos/baseline.binpb
	rm -rf .cache/stubs && scripts/generate-stubs .cache/stubs
	cd .cache/stubs && for stub in $$(find . -type f); do \
		cmp $$stub ../../$$stub || { echo "Stale stubs: run make stubs"; exit 1; }; done

bench: .venv/installed redis .cache/load .cache/kafka/installed
	$(BIN)/python -m benchmarks $(ARGS)

.cache/load: $(wildcard benchmarks/load/*)
	@command -v go >/dev/null || { echo "The load generator needs Go 1.21 or later on PATH."; exit 1; }
	cd benchmarks/load && go build -o ../../$@ .

# SEEDS=N runs that many, from FIRST, on every core or in JOBS processes. SEED=N replays one, and prints its trace.
simulate: .venv/installed
	$(BIN)/python -m tests.simulation $(if $(SEEDS),--seeds $(SEEDS)) $(if $(FIRST),--first $(FIRST)) $(if $(SEED),--seed $(SEED)) $(if $(JOBS),--jobs $(JOBS))

# LENGTH=N gives N seconds of faults, FAULTS=N at least N of them, and SEED=N repeats a run's faults. Linux only.
# REPLICAS=3 runs on three Cassandra nodes, with erasures and one-way partitions.
chaos: .venv/installed test-servers
	$(BIN)/python -m tests.chaos $(if $(LENGTH),--seconds $(LENGTH)) $(if $(FAULTS),--faults $(FAULTS)) $(if $(SEED),--seed $(SEED)) $(if $(REPLICAS),--replicas $(REPLICAS)) $(ARGS)

# LENGTH=N gives each overload N seconds.
overload: .venv/installed redis .cache/offer
	$(BIN)/python -m tests.overload $(if $(LENGTH),--seconds $(LENGTH)) $(ARGS)

.cache/offer: $(wildcard tests/overload/*.go)
	@command -v go >/dev/null || { echo "The load generator needs Go 1.21 or later on PATH."; exit 1; }
	cd benchmarks/load && go build -o ../../$@ $(addprefix ../../,$^)

# LENGTH=N runs for N seconds, and not 20 minutes.
soak: .venv/installed redis
	$(BIN)/python -m tests.soak $(if $(LENGTH),--seconds $(LENGTH)) $(ARGS)

# Never for a format version that has been released.
stored-data: .venv/installed test-servers
	$(BIN)/python -m tests.stored

# The generated parts of docs/reference.
reference: .venv/installed
	$(BIN)/python -m tests.docs.reference

stubs: .venv/installed
	scripts/generate-stubs

# Needs uv. The result names no registry, so it installs from any mirror.
pins:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --group dev -o requirements.txt

redis:
	@scripts/need-program redis-server redis redis-server valkey-server

test-servers: redis .cache/cassandra/installed .cache/kafka/installed
	@scripts/need-program etcd-server etcd etcd
	@scripts/need-program openssl openssl openssl

.cache/%/installed: tests/harness/%.pom.xml
	scripts/need-program maven maven mvn
	scripts/find-java-17 || scripts/need-program openjdk-17-jre-headless openjdk@17 java-17
	rm -rf $(@D)
	mvn -q -B -f $< dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$(CURDIR)/$(@D)"
	touch $@

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	touch $@
