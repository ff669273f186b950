# Every target first installs what it needs. PYTORCH=python3 or LIBTORCH=DIR names a PyTorch or libtorch of your own.
# The demo, the tests and the checks share one build in the dev profile. What is installed or measured is a release build.

SHARED ?= ../shared
PREFIX ?= $(HOME)/.local
TOOLS := scripts/python-tools
TEST := cargo test --locked
export HVO_SHARED := $(abspath $(SHARED))
CACHE := $(or $(HVO_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hvo)
# Where set-up puts llama.cpp, MinIO, and the ffmpeg program for a user without root.
export PATH := $(PATH):$(CACHE)/conda/bin:$(CACHE)/llama/bin:$(CACHE)/minio/bin
BROWSER := command -v chromium || command -v chromium-browser || command -v google-chrome

.PHONY: build setup demo quick test lint install dist stats fit-alignment check-real check-install check-cluster gpu-check gpu-kit bench results
.NOTPARALLEL:

build: setup  ## Leaves hvo, hvo-full and hvo-worker in target/release
	cargo build --release --locked

setup:
	@scripts/setup

demo: setup  ## The main job on the fixture site
	cargo build --locked
	target/debug/hvo demo

# With `-p hvo-NAME` alone, Cargo would give the dependencies fewer features and compile them again. Adding `-p hvo` keeps
# the features. `--benches` then selects the unit tests of hvo-NAME, and nothing of hvo.
quick:  ## The short loop. CRATE is core, media, source, data, model, run, hvo or cli; T=WORDS picks tests by name
ifeq ($(CRATE),)
	$(TEST) $(T)
else ifeq ($(CRATE),cli)
	$(TEST) --test cli $(T)
else ifeq ($(CRATE),hvo)
	$(TEST) -p hvo --lib $(T)
else
	$(TEST) -p hvo -p hvo-$(CRATE) --benches $(T)
endif

# The Python tests run one by one, since each may install packages into an environment that they share.
test:  ## Needs no GPU and no shared data, and after the first run no network
	@scripts/setup --tests
	$(TEST)
	CHROMIUM="$$($(BROWSER))"; export CHROMIUM; $(TEST) python:: -- --ignored --test-threads 1 $$([ -n "$$CHROMIUM" ] || echo --skip chromium)
	if command -v minio; then $(TEST) --test cli remote:: -- --ignored; fi

# cargo fmt does not follow the macros that declare modules.
lint: setup
	rustfmt --check --edition 2024 build.rs model/build.rs $$(find src crates/*/src model/src tests -name '*.rs')
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --all-targets --no-default-features -- -D warnings
	$(TOOLS) lint ruff check
	$(TOOLS) lint ruff format --check --quiet
	$(TOOLS) lint mypy

install: build
	mkdir -p "$(PREFIX)/bin"
	install target/release/hvo target/release/hvo-full target/release/hvo-worker "$(PREFIX)/bin"

dist: setup  ## A conda package, as a channel in target/dist
	scripts/dist

check-install: setup  ## Installs in each way, and runs the demo with each
	scripts/check-install

check-cluster: setup  ## A build and a table on a Slurm of its own, with jobs killed on the way. Needs root or sudo
	$(TEST) --test cli --no-run
	scripts/with-slurm $(TEST) --test cli cluster:: -- --ignored --nocapture --test-threads 1

stats: setup  ## Rewrites fixtures/stats.json
	HVO_REWRITE_STATS=1 $(TEST) --test cli fixture_statistics

fit-alignment: setup  ## Rewrites the alignment's weights, from the narrated videos in SHARED
	$(TEST) --lib fit_alignment -- --ignored

check-real:  ## Checks on the real data in SHARED, with real encoders
	@test -d "$(SHARED)/data" || { echo "check-real needs the shared data: set SHARED=DIR" >&2; exit 1; }
	@scripts/setup --llama
	$(TOOLS) reference python tests/reference/gguf_model.py target/small.gguf
	HVO_GGUF="$(abspath target/small.gguf)" $(TEST) --test cli real:: -- --ignored --nocapture --test-threads 1
	$(TOOLS) reference python tests/reference/encoders.py target/encoder-cases
	HVO_ENCODER_CASES="$(abspath target/encoder-cases/cases.json)" $(TEST) --lib encoders_match -- --ignored --nocapture

gpu-check: build  ## Right results, lack of memory and speed on a GPU, all on random weights
	$(TOOLS) twins python benches/gpu_check.py

gpu-kit:  ## target/gpu-kit.tar.xz: those checks, for a machine that has the PyTorch that PYTORCH names and nothing else
	scripts/gpu-kit

bench: build  ## Side by side with other tools; BENCH="frames shards" picks some. Keep the machine idle
	$(if $(filter language_model,$(or $(BENCH),language_model)),@scripts/setup --llama)
	$(TOOLS) bench python benches/run.py $(BENCH)

results: build  ## Trains and scores the runs of docs/figures.md, for hours; RESULTS="nips food" picks some
	PYTHONPATH=benches:fixtures python3 results/experiments.py $(RESULTS)
