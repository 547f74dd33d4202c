BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
UV := .tools/bin/uv
# uv takes the first Python on PATH that is new enough. pyenv hides all but its default.
PYENV_PATH := $(subst $() ,,$(addprefix :,$(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/3.1[2-9]*/bin)))

.PHONY: demo test slow docs package bench constraints

demo: .venv/installed
	$(BIN)/latentia demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy & types=$$!; $(PYTEST) -m "not slow" && wait $$types

slow: .venv/installed
	$(PYTEST) -m slow

docs: .venv/installed
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --group docs
	$(BIN)/mkdocs build --strict

package: $(UV)
	PATH="$$PATH$(PYENV_PATH)" UV=$(abspath $(UV)) tools/check_package.sh

bench: .venv/installed
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --group bench
	$(BIN)/python -m benchmarks.every_feature
	$(BIN)/python -m benchmarks.posterior_peers
	$(BIN)/python -m benchmarks.twin_peers
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.pooled_scale
	$(BIN)/python -m benchmarks.pooled_table_s1
	$(BIN)/python -m benchmarks.pooled_coverage
	$(BIN)/python -m benchmarks.pooled_omissions
	$(BIN)/python -m benchmarks.pooled_planning
	$(BIN)/python -m benchmarks.sites_speed
	$(BIN)/python -m benchmarks.link_scale
	$(BIN)/python -m benchmarks.link_grid
	$(BIN)/python -m benchmarks.link_calibration
	$(BIN)/python -m benchmarks.sensitivity_speed
	$(BIN)/python -m benchmarks.sensitivity_coverage
	$(BIN)/python -m benchmarks.added_value_speed
	$(BIN)/python -m benchmarks.added_value_coverage
	$(BIN)/python -m benchmarks.robust_mean
	$(BIN)/python -m benchmarks.blocks
	$(BIN)/python -m benchmarks.ranks
	$(BIN)/python -m benchmarks.refusals
	$(BIN)/python -m benchmarks.interruption
	$(BIN)/python -m benchmarks.workflow_speed
	$(BIN)/python -m benchmarks.workflow_sbc

constraints: $(UV)
	$(UV) pip compile --quiet --upgrade --universal --python-version 3.12 --no-header \
		--no-annotate --group dev --group bench --group docs pyproject.toml -o constraints.txt

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

# Without bytecode, every start of the command takes seconds longer.
.venv/installed: pyproject.toml $(wildcard constraints.txt) | $(UV)
	test -x $(BIN)/python || PATH="$$PATH$(PYENV_PATH)" $(UV) venv --python '>=3.12' .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt \
		--group dev --editable .
	touch $@
