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
"-m pip") [ -z "$PIP_FAILS" ] ;;
"--version ") echo edgeasd ;;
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
