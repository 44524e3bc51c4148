.PHONY: cli

## Builds the native `ferrule` command into target/debug.
cli:
	cargo build --quiet --workspace --exclude ferrule-python --bin ferrule

test-python: cli
