import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edgeasd.service.config import load_config
from tests.rig import program

SYSTEMD = Path(__file__).parents[2] / "systemd"


def test_the_unit_verifies_and_is_hardened(tmp_path):
    text = (SYSTEMD / "edgeasd@.service").read_text()
    unit = tmp_path / "edgeasd@pump.service"
    unit.write_text(text.replace("/opt/edgeasd/venv/bin/edgeasd", shutil.which("true")))
    analyse = program("systemd-analyze")
    verified = subprocess.run(
        [analyse, "verify", "--recursive-errors=no", unit], capture_output=True, text=True
    )
    assert verified.returncode == 0, verified.stderr
    rated = subprocess.run([analyse, "security", "--offline=true", unit], capture_output=True, text=True)
    assert float(re.search(r"exposure level for \S+ ([0-9.]+)", rated.stdout)[1]) <= 2.0


@pytest.fixture
def install(tmp_path):
    """The installer under a scratch root, with this environment in place of the one that pip fills."""
    python = tmp_path / "python"
    python.write_text(f"""#!/bin/sh
case "$1 $2" in
"-m venv") mkdir "$3/bin"; cp "$0" "$3/bin/python"; cp "$0" "$3/bin/edgeasd" ;;
"-m pip")
    echo "$*" >>"{tmp_path}/pip.log"
    case "$*" in
    *+cpu*) [ -z "$NO_CPU_BUILD" ] || exit 1; mkdir -p "${{0%/bin/python}}/lib/python3/site-packages/torch" ;;
    *torch==*) exit 1 ;;
    *) [ -z "$PIP_FAILS" ] ;;
    esac ;;
"--version ") echo edgeasd ;;
"-I -c") ;;
"-I -m") shift; exec "{sys.executable}" "$@" ;;
*) exec "{sys.executable}" "$@" ;;
esac
""")
    python.chmod(0o755)

    def run(*arguments, **env):
        command = [SYSTEMD / "install.sh", "--root", tmp_path / "root", *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"PYTHON": python} | env
        )

    return run


def test_install_upgrade_and_uninstall(install, tmp_path):
    root = tmp_path / "root"
    config, venv, units = (
        root / "etc/edgeasd/pump1.yaml",
        root / "opt/edgeasd/venv",
        root / "etc/systemd/system",
    )
    done = install("pump1", "--mqtt", "mqtt://broker:1883", "--device", 'a "b" \\1 &')
    assert done.returncode == 0, done.stderr
    found = load_config(config)
    assert found.name == "pump1" and "edgeasd/pump1/alert" in done.stdout
    assert (found.mqtt.url, found.audio.device) == ("mqtt://broker:1883", 'a "b" \\1 &')
    assert found.state_dir == Path("/var/lib/edgeasd/pump1") and config.stat().st_mode & 0o777 == 0o600
    assert (units / "multi-user.target.wants/edgeasd@pump1.service").is_symlink()
    assert {path.name for path in units.glob("*.service")} == {
        path.name for path in SYSTEMD.glob("*.service")
    }

    first = venv.resolve()
    config.write_text("nmae: mine\n")
    assert "did you mean 'name'" in install().stderr
    config.write_text("name: mine\n")
    assert install(PIP_FAILS="yes").returncode and install("../x").returncode
    assert list(venv.parent.glob("release-*")) == [first] == [venv.resolve()]
    assert install("pump1", "--mqtt", "mqtt://other").returncode == 0
    assert list(venv.parent.glob("release-*")) == [venv.resolve()] != [first]

    assert install("--uninstall").returncode == 0
    assert (
        config.read_text() == "name: mine\n"
        and not list(units.rglob("edgeasd*"))
        and not venv.parent.exists()
    )
    assert install("--uninstall", "--purge").returncode == 0 and not config.parent.exists()


def test_a_computer_without_a_machine_gets_the_plants_dashboard(install, tmp_path):
    plant, wants = tmp_path / "root/etc/edgeasd/plant.yml", tmp_path / "root/etc/systemd/system"
    assert "name the machine" in install().stderr
    done = install("--dashboard", "--mqtt", "mqtt://broker")
    assert done.returncode == 0 and str(plant) in done.stdout, done.stderr
    assert [path.name for path in wants.glob("*.wants/*")] == ["edgeasd-dashboard.service"]
    assert load_config(plant).mqtt.url == "mqtt://broker" and plant.stat().st_mode & 0o777 == 0o600

    plant.write_text(re.sub(r"# (?=\w+: \S)", "", plant.read_text()))
    assert install("--dashboard", "--mqtt", "mqtt://other").returncode == 0
    found = load_config(plant)
    assert (found.mqtt.url, found.mqtt.username, len(found.notify)) == ("mqtt://broker", "desk", 1)
    plant.write_text("notfy: []\n")
    assert "did you mean 'notify'" in install().stderr


def test_a_machine_whose_config_was_deleted_keeps_its_name(install, tmp_path):
    (state := tmp_path / "root/var/lib/edgeasd/pump1").mkdir(parents=True)
    (state / "machine.json").write_text('{"format": 1, "name": "pump1-bb2352"}')
    assert "edgeasd/pump1-bb2352/alert" in install("pump1").stdout


def test_torch_is_a_cpu_build_or_nothing_and_an_upgrade_keeps_it(install, tmp_path):
    def asked(*arguments, **env):
        (tmp_path / "pip.log").write_text("")
        return install(*arguments, **env).returncode, (tmp_path / "pip.log").read_text()

    status, log = asked("pump1", EXTRAS="torch", NO_CPU_BUILD="yes")
    assert status and "[torch]" not in log and not list(tmp_path.glob("root/opt/edgeasd/*"))
    for status, log in (asked("pump1", EXTRAS="torch"), asked()):
        assert not status and log.index("+cpu") < log.index("[torch]")
    assert "torch" not in asked(EXTRAS="")[1].replace(str(tmp_path), "")
