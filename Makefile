# Every target sets up what it needs in a virtual environment of its own.
PYTHON ?= python3

.PHONY: demo test bench clean

demo: .venv-cli/ready
	.venv-cli/bin/parzen examples/faithful.csv eruptions

test: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/pytest -q -n auto

# One topic alone: make bench TOPICS=speed
bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(TOPICS)

.PRECIOUS: .venv-%/ready
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@

clean:
	rm -rf .venv-cli .venv-test .venv-bench
