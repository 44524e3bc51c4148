# `make bench` measures everything. To tune, choose: make bench ROWS=http SERVERS="def hyper" ROUNDS=1
# `make bench-docs` measures everything and rewrites the table and the chart of docs/performance.md.
ROWS ?=
SERVERS ?= rust c perl cli def async free-threaded shell asyncio floor models-floor rust-floor perl-floor \
	relay hyper-relay mcp fastmcp fastapi-mcp node rmcp hyper mcp-proxy supergateway
ROUNDS ?= 5
SECONDS_EACH ?= 1

BENCH := target/bench
BENCH_BUILDS = $(addprefix bench-build-,$(SERVERS))
BENCH_RUN = $(BENCH)/venv/bin/python benchmarks/run.py --rounds $(ROUNDS) --seconds $(SECONDS_EACH)

.PHONY: bench bench-docs bench-build-native bench-build-c bench-build-python bench-build-free-threaded bench-build-rmcp

bench: $(BENCH)/venv/.ready $(BENCH_BUILDS)
	$(BENCH_RUN) --servers $(SERVERS) $(if $(ROWS),--rows $(ROWS))

bench-docs: $(BENCH)/venv/.ready $(BENCH_BUILDS)
	$(BENCH_RUN) --write

$(BENCH)/venv/.ready: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(BENCH)/venv
	$(BENCH)/venv/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# One build for all three, so that the core is compiled once.
bench-build-native:
	cargo build --quiet --release --package ferrule-bench --package ferrule-c --package ferrule-core

bench-build-c: bench-build-native
	mkdir -p $(BENCH)
	$(CC) -O2 -Wall -Iinclude benchmarks/servers/server.c target/release/libferrule.a -Wl,--gc-sections \
		-lmicrohttpd -lpthread -ldl -lm -o $(BENCH)/ferrule-c

# A wheel, as users get it. This leaves the development build in place.
bench-build-python: $(BENCH)/venv/.ready
	rm -rf $(BENCH)/wheel
	$(BENCH)/venv/bin/maturin build --quiet --release --interpreter $(BENCH)/venv/bin/python --out $(BENCH)/wheel
	$(BENCH)/venv/bin/pip install --quiet --disable-pip-version-check --force-reinstall --no-deps $(BENCH)/wheel/*.whl

bench-build-free-threaded: $(BENCH)/venv/.ready free-threaded-python
	$(FREE_THREADED_PYTHON) -m venv --clear $(BENCH)/free-threaded
	env -u PYO3_NO_PYTHON $(BENCH)/venv/bin/maturin build --quiet --release \
		--interpreter $(BENCH)/free-threaded/bin/python --out $(BENCH)/free-threaded
	$(BENCH)/free-threaded/bin/pip install --quiet --disable-pip-version-check $(BENCH)/free-threaded/*.whl

bench-build-rmcp:
	cargo build --quiet --release --manifest-path benchmarks/peers/rust/Cargo.toml --target-dir $(BENCH)/rust

$(BENCH)/mcp-proxy/.ready: benchmarks/peers/mcp-proxy.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

benchmarks/peers/%/node_modules: benchmarks/peers/%/package.json | python-tests/node/node_modules
	cd $(@D) && npm install --no-package-lock --no-audit --no-fund --loglevel=error
	touch $@

bench-build-rust bench-build-perl bench-build-cli: bench-build-native
bench-build-def bench-build-async bench-build-shell: bench-build-python
bench-build-floor bench-build-models-floor bench-build-perl-floor: $(BENCH)/venv/.ready
bench-build-asyncio bench-build-mcp bench-build-fastmcp: $(BENCH)/venv/.ready
bench-build-node: benchmarks/peers/node/node_modules
bench-build-mcp-proxy: $(BENCH)/mcp-proxy/.ready bench-build-native
bench-build-supergateway: benchmarks/peers/supergateway/node_modules bench-build-native
bench-build-hyper bench-build-rust-floor: bench-build-rmcp
bench-build-relay bench-build-hyper-relay: bench-build-rmcp bench-build-native
bench-build-fastapi-mcp: $(BENCH)/fastapi-mcp/.ready
bench-build-async bench-build-cli bench-build-fastmcp: $(BENCH)/github/.ready

$(BENCH)/fastapi-mcp/.ready: benchmarks/peers/fastapi-mcp.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(BENCH)/github/.ready: | python-tests/node/node_modules
	mkdir -p $(@D)
	cd $(@D) && tar xzf "$$(npm pack --silent @octokit/openapi@24.0.0)" package/generated/api.github.com.json
	touch $@
