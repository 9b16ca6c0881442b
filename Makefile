# PYTHON=... picks the interpreter for .venv/; ARGS="..." goes to Snakemake or pytest.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
SETUP_FILES := .python-version pyproject.toml envs/pins.txt scripts/setup.sh

.PHONY: run setup test test-slow lint pins

run: setup
	@.venv/bin/python -m foldwise run $(ARGS)

setup: .venv/ready-to-run

test: .venv/ready-to-test
	.venv/bin/python -m pytest --numprocesses logical --dist worksteal $(ARGS)

# Clean installs from a wheel and a git URL, and the default config on a Slurm of its own.
test-slow: .venv/ready-to-test
	.venv/bin/python -m pytest -m slow $(ARGS)

lint: .venv/ready-to-test
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/snakefmt --check Snakefile workflow
	.venv/bin/snakemake --lint

# Needs uv. It keeps the pins that still fit; ARGS=--upgrade takes the newest versions.
pins:
	uv pip compile pyproject.toml --all-extras --universal --python-version $$(cat .python-version) \
		--no-annotate --custom-compile-command "make pins" --quiet --output-file envs/pins.txt $(ARGS)

.venv/ready-to-%: $(SETUP_FILES)
	@bash scripts/setup.sh $*
	@touch $@
