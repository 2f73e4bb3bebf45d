# Each target sets up all that it needs: Debian packages (through sudo) and a virtual environment.
PYTHON ?= python3
VENV ?= .venv
# The folder of real recordings that docs/development.md describes.
DATA ?= ../shared/data

BIN := $(VENV)/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
TEST_PACKAGES := libportaudio2 libasound2-plugins pulseaudio pulseaudio-utils mosquitto alsa-utils ffmpeg chromium systemd
export ORT_DISABLE_TELEMETRY := 1

# Installs those of the given Debian packages that are missing.
define apt
	@missing=$$(for p in $(1); do dpkg-query -Wf '$${Status}' $$p 2>/dev/null | grep -q 'ok installed' || echo $$p; done); \
	if [ -n "$$missing" ]; then \
		$(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; \
	fi
endef

.PHONY: demo test lint figures accuracy quiet bench endurance arm studies integration system

demo: $(VENV)/.installed
	$(BIN)/edgeasd demo --report demo-report.html

test: lint
	$(call apt,$(TEST_PACKAGES))
	$(BIN)/pytest -n 3 --dist loadfile

integration: $(VENV)/.dev
	$(call apt,mosquitto prometheus)
	$(BIN)/pytest tests/integration

# debootstrap needs root.
system: $(VENV)/.dev
	$(call apt,debootstrap e2fsprogs qemu-system-x86)
	$(SUDO) $(BIN)/python -B -m tests.system.image
	$(BIN)/pytest -xv --durations 0 tests/system

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It goes on after a group that misses a target.
figures:
	$(MAKE) -k -j1 accuracy quiet bench endurance arm studies

accuracy quiet studies: $(VENV)/.dev
	$(BIN)/python -m bench $@ --data $(DATA)

bench: $(VENV)/.dev
	$(call apt,$(TEST_PACKAGES))
	$(BIN)/python -m bench speed --data $(DATA)

endurance: $(VENV)/.dev
	$(call apt,$(TEST_PACKAGES))
	$(BIN)/python -m bench endurance

arm: $(VENV)/.dev
	$(call apt,qemu-user-static llvm-19)
	$(BIN)/python -m bench arm

$(BIN)/pip:
	$(call apt,$(if $(shell $(PYTHON) -c 'import ensurepip' 2>/dev/null && echo has),,python3-venv))
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev,dask]'
	systemd/install-torch.sh $(BIN)/python || echo "No CPU build of torch was found, so the tests that need it are skipped."
	@touch $@ $(VENV)/.installed
