"""The wheel, unpacked away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_the_wheel(edgeasd, tmp_path, mosquitto):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    shipped = {path.name for path in (tmp_path / "site" / "edgeasd" / "recipes").iterdir()}
    assert shipped == {path.name for path in (ROOT / "models").glob("*.yaml")}

    subscriber = mosquitto.subscribe()
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = subprocess.check_output(
        [sys.executable, "-c", "import edgeasd; print(edgeasd.__file__)"], **options
    )
    assert str(tmp_path) in where.decode()
    done = edgeasd("demo", "--json", "--mqtt", mosquitto.url, "--report", "demo.html", **options)
    assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in done.stdout.splitlines()]
    alerts = [(e["kind"], e["status"], e["source"][0]) for e in events if e["type"] == "alert"]
    assert alerts == [("anomaly", "raised", "2"), ("anomaly", "cleared", "3")]
    assert "synthetic" in (tmp_path / "demo.html").read_text()
    assert done.stderr.rstrip().endswith("demo.html")
    subscriber.wait("alert", name="demo", status="raised")


def test_help_loads_nothing_heavy():
    script = "import sys, edgeasd.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "pydantic", "onnxruntime", "flask"} & set(loaded)
