# Each target does its own set-up. `docs/development.md` says what they are for.

BUILD := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
PROFILE := release
DEMO := $(BUILD)/demo
DIST := alcove-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell uname -m)-linux

.PHONY: run test lint bindings interop interop-quick interop-tools load-generator bench soak fuzz dist build tested-build release guests sqlite wasm-target

run: build
	mkdir -p "$(DEMO)/archives"
	rm -rf "$(DEMO)/repos" && git clone --quiet --bare . "$(DEMO)/repos/alcove"
	git archive --format=zip --output="$(DEMO)/archives/alcove.zip" HEAD README.md docs
	cp runtime/examples/demo.toml "$(DEMO)/alcove.toml"
	"$(BUILD)/debug/alcove" serve --config "$(DEMO)/alcove.toml" $(ARGS)

test: wasm-target
	cargo test --locked --workspace
	cargo run --locked --example in_process
	cargo run --locked --example mounted
	cargo run --locked --example released_api

lint: wasm-target
	tests/lint

# Generates guest-sdk/src/abi/generated from the WIT. `test` fails while that is stale.
bindings:
	cargo run --locked --package alcove-bindgen

interop: tested-build guests interop-tools
	ALCOVE_BUILD="$(BUILD)" tests/interop/install-cargo-component
	ALCOVE_BUILD="$(BUILD)" tests/interop/run $(ARGS)

# What CI runs: all but the tests that need cargo-component, which takes minutes to compile,
# and those that move gigabytes.
# It builds nothing, so that it can run beside `lint`.
interop-quick:
	ALCOVE_BUILD="$(BUILD)" tests/interop/run -m "not cargo_component and not large" $(ARGS)

interop-tools:
	ALCOVE_BUILD="$(BUILD)" tests/interop/install

# The program that `bench` and `soak` run. They build it themselves, and CI builds it ahead.
load-generator:
	cargo build --locked --release --package alcove-load

# Where the peers cannot be installed, it runs without them, and says what it did not compare.
bench: release guests
	-ALCOVE_BUILD="$(BUILD)" tests/interop/install --peers
	ALCOVE_BUILD="$(BUILD)" tests/load/run bench $(ARGS)

soak: $(if $(filter debug,$(PROFILE)),tested-build,release) guests
	ALCOVE_BUILD="$(BUILD)" ALCOVE_PROFILE="$(PROFILE)" tests/load/run soak $(ARGS)

fuzz: wasm-target
	tests/fuzz/run $(ARGS)

dist: release sqlite
	rm -rf "$(BUILD)/dist" && mkdir -p "$(BUILD)/dist/$(DIST)/bin" "$(BUILD)/dist/$(DIST)/completions"
	cp -r README.md SECURITY.md docs "$(BUILD)/dist/$(DIST)"
	install -D -m 644 "$(BUILD)/guests/wasm32-wasip2/guest/alcove_sqlite.wasm" "$(BUILD)/dist/$(DIST)/providers/sqlite.wasm"
	cd "$(BUILD)/dist/$(DIST)" && for program in alcove alcovectl; do \
		install -s "$(BUILD)/release/$$program" bin && \
		for shell in bash zsh fish; do bin/$$program completions $$shell > completions/$$program.$$shell || exit; done || exit; \
	done
	tar -C "$(BUILD)/dist" -czf "$(BUILD)/dist/$(DIST).tar.gz" $(DIST)
	@echo "$(BUILD)/dist/$(DIST).tar.gz"

build: wasm-target
	cargo build --locked --workspace

# The programs as `test` builds them. The tests' Tokio has one more feature, so `build` would compile much again.
tested-build: wasm-target
	cargo test --locked --workspace --no-run

release: wasm-target
	cargo build --locked --release --package alcove

guests: sqlite
	cargo build --locked --package gateway --package markup --package rogue --package rogue-aliases --package rogue-streams --package sloppy --package snoop --package toolkit --package toolkit-drive --package toolkit-view --profile guest --target wasm32-wasip2 --target-dir "$(BUILD)/guests"

# The one provider that is not bundled. It needs a C compiler for WASI.
sqlite: wasm-target
	providers/sqlite/build "$(BUILD)/guests"

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2
