PYTHON ?= python3
BIN := .venv/bin
DEMO := outputs/demo

.PHONY: demo test

demo: .venv/installed
	$(BIN)/accelerate launch run_task.py train hierarchy --encoder_size small --output_dir $(DEMO) --overwrite_output_dir
	$(BIN)/headzoo evaluate $(DEMO) --test_file headzoo/samples/hierarchy_test.csv
	$(BIN)/headzoo predict $(DEMO) --text "You took the money from my card two times" \
		"The teapot was smashed when I opened the box" "Do you deliver on Sundays?"

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	$(BIN)/pytest

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
