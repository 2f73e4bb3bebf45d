"""Tests against large third-party programs. `make integration` runs them, and `make test` does not."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.rig import PATIENCE_S, Process, until

ROOT = Path(__file__).parents[2]
ENVIRONMENT = ROOT / ".venv-homeassistant"
PACKAGES = ["homeassistant==2026.12.4", "paho-mqtt", "aiohasupervisor"]
PYTHON = "3.14"
RABBITMQ = "rabbitmq-server=4.2"


def install_from_conda_forge(folder, *packages):
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    assert conda, f"micromamba or conda is needed to fetch {packages[0]}"
    options = ["-q", "-y", "-p", folder, "--override-channels", "-c", "conda-forge"]
    subprocess.run([conda, "create", *options, *packages], check=True)


@pytest.fixture(scope="session")
def rabbitmq_programs():
    """From conda-forge, because Debian's package starts a service that listens on every address."""
    folder = ROOT / ".venv-rabbitmq"
    if not (folder / "bin/rabbitmq-server").exists():
        install_from_conda_forge(folder, RABBITMQ)
    return folder / "bin"


@pytest.fixture(scope="session")
def home_assistant_python():
    """Home Assistant needs a newer Python than edgeasd, and so an environment of its own, of about 1 GB."""
    python, stamp = ENVIRONMENT / "bin/python", ENVIRONMENT / "installed"
    if stamp.exists() and stamp.read_text().split() == PACKAGES:
        return python
    shutil.rmtree(ENVIRONMENT, ignore_errors=True)
    if base := shutil.which(f"python{PYTHON}"):
        subprocess.run([base, "-m", "venv", ENVIRONMENT], check=True)
    else:
        install_from_conda_forge(ENVIRONMENT, f"python={PYTHON}", "pip")
    subprocess.run([python, "-I", "-m", "pip", "install", "-q", "--no-compile", *PACKAGES], check=True)
    stamp.write_text(" ".join(PACKAGES))
    return python


class HomeAssistant(Process):
    def __init__(self, python, folder, port):
        self._command = [
            python,
            "-I",
            Path(__file__).with_name("home_assistant_process.py"),
            folder,
            str(port),
        ]
        self._log = folder / "log"
        self.start()

    def start(self):
        with self._log.open("a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(self._command, stderr=log, text=True, **pipes)
        self.look()

    def stop(self):
        self.process.stdin.close()
        self.process.wait(PATIENCE_S)

    @property
    def log(self):
        return self._log.read_text()

    def look(self, press=None):
        print(json.dumps(press), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, self.log
        return json.loads(line)

    @property
    def states(self):
        """By entity id, without the platform and the machine's name and area."""
        return {id.partition("pump1_")[2]: state | {"id": id} for id, state in self.look()["states"].items()}

    def press(self, button):
        self.look(self.states[button]["id"])

    def shows(self, timeout_s=PATIENCE_S, **wanted):
        def shown():
            return {key: state["state"] for key, state in self.states.items()}

        until(
            lambda: wanted.items() <= shown().items(), lambda: f"{wanted} in {shown()}\n{self.log}", timeout_s
        )


@pytest.fixture
def home_assistant(home_assistant_python, mosquitto, tmp_path_factory):
    with HomeAssistant(home_assistant_python, tmp_path_factory.mktemp("hass"), mosquitto.port) as running:
        yield running
        complaints = [line for line in running.log.splitlines() if "mqtt" in line or "template" in line]
        assert not complaints, running.log
