"""The benchmarks' runner. It runs in a process of its own, because it limits every library to one thread."""

import subprocess
import sys
from pathlib import Path

STAND_INS = """
import sys
from bench import __main__ as runner
from bench.accuracy import clips, dcase, toycars
from bench.suite import at_most

clips.measure = lambda run: [at_most("Weight", float(sys.argv[1]), 2, "kg")]
dcase.measure = lambda run: [at_most("Length", 1, 2, "m")]
toycars.measure = lambda run: 1 / 0
sys.exit(runner.main(sys.argv[2:]))
"""
EVERY_SUITE = """
from importlib import import_module
from bench.__main__ import GROUP_OF

for suite, group in GROUP_OF.items():
    module = import_module(f"bench.{group}.{suite}")
    assert module.__doc__ and module.measure, suite
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])


def test_every_suite_loads_and_states_its_method():
    done = python("-c", EVERY_SUITE)
    assert not done.returncode, done.stderr


def test_a_run_rewrites_only_its_own_sections_and_fails_if_a_target_is_missed(tmp_path):
    page = tmp_path / "figures.md"
    assert python("-c", STAND_INS, 1, "dcase", "clips", "--page", page).returncode == 0
    done = python("-c", STAND_INS, 3, "toycars", "clips", "--page", page)
    assert done.returncode == 1
    assert "Failed toycars" in done.stdout and "Missed clips: Weight" in done.stdout
    rows = [line for line in page.read_text().splitlines() if "At most" in line]
    assert rows == ["| Weight | 3 kg | At most 2 kg: **missed** |", "| Length | 1 m | At most 2 m |"]


def test_without_recordings_nothing_passes_and_nothing_is_written(tmp_path):
    done = python("-m", "bench", "dcase", "--data", tmp_path / "none", "--page", tmp_path / "figures.md")
    assert done.returncode == 1 and "Skipped dcase: there is no folder" in done.stdout
    assert not list(tmp_path.iterdir())
