.PHONY: soak

## The fault tests at full size, on a release build.
soak:
	$(MAKE) develop PROFILE=release
	FERRULE_SOAK=1 $(BIN)/pytest -q -rs --timeout 900 tests/faults
