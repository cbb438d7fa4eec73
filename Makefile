PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
XVFB := xvfb-run -a -s "-noreset -screen 0 1600x1000x24"

INSTALLERS := deb tarball windows macos smoke try-deb try-tarball try-windows try-macos

.PHONY: run test test-frameworks bench samples screenshots translations $(INSTALLERS)

run: .venv/.app
	-@packaging/scripts/system_packages.sh qt
	@$(BIN)/python packaging/scripts/first_run.py

test: .venv/.test
	@packaging/scripts/system_packages.sh qt screen desktop gettext
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-frameworks: .venv/.frameworks
	$(BIN)/pytest -m "frameworks or models"

bench: .venv/.frameworks
	@packaging/scripts/system_packages.sh qt screen
	$(XVFB) $(BIN)/python -m tests.benchmarks.run $(JOBS)

samples: .venv/.test
	$(BIN)/python packaging/scripts/make_samples.py

screenshots: .venv/.test
	@packaging/scripts/system_packages.sh qt screen chinese
	$(XVFB) $(BIN)/python packaging/scripts/make_screenshots.py

translations:
	@packaging/scripts/system_packages.sh gettext
	packaging/scripts/make_translations.sh

$(INSTALLERS):
	PYTHONPATH=packaging $(PYTHON) -m installers $@

.venv/.app: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) install --upgrade "pip>=25.1"
	$(PIP) install --editable .
	@touch $@

.venv/.test: .venv/.app
	$(PIP) install --group test
	@touch $@

# With their dependencies, timm and SpeechBrain would bring a GPU build of torch, and Paddle's trainers old
# versions of the rest.
.venv/.frameworks: .venv/.test
	DS_ACCELERATOR=cpu $(PIP) install --group frameworks
	$(PIP) install --no-deps timm speechbrain paddlenlp==3.0.0b4 paddledet==2.6.0 paddleocr==2.10.0
	@touch $@
