"""Measures each figure against its target, and writes docs/figures.md.

The exit status is 1 if a target is missed, if a suite fails, or if every suite is skipped.
"""

import argparse
import importlib
import inspect
import pkgutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

from bench import page
from bench.suite import BUILD, PROJECT, Figure, Run, SkippedError
from edgeasd.spec import suggest

GROUPS = {
    group: [each.name for each in pkgutil.iter_modules([PROJECT / "bench" / group]) if each.name[0] != "_"]
    for group in ("accuracy", "quiet", "speed", "endurance", "arm", "studies")
}
GROUP_OF = {suite: group for group, suites in GROUPS.items() for suite in suites}


def show(figure: Figure) -> None:
    columns = (text if title == "Measured" else f"{title} {text}" for title, text in figure.columns.items())
    print(f"  {'ok  ' if figure.met else 'MISS'} {figure.name}: {'; '.join(columns)} [{figure.target}]")
    for name, measured, met in figure.cases:
        print(f"       {'ok  ' if met else 'MISS'} {name:34} {measured}")
    sys.stdout.flush()


def run_suite(suite: str, options: argparse.Namespace, figures: list[Figure]) -> None:
    """Add its figures to the list as they come. Its section is rewritten only after a whole run."""
    module = importlib.import_module(f"bench.{GROUP_OF[suite]}.{suite}")
    # The scratch folder is not in /tmp, which is in memory on a Pi.
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        for figure in module.measure(Run(options.data.resolve(), Path(scratch), options.quick)):
            show(figure)
            figures.append(figure)
    if not options.quick:
        text = page.section(suite, inspect.getdoc(module), figures, page.measured_on())
        page.rewrite(options.page, list(GROUP_OF), text)


def main(arguments: list[str] | None = None) -> int:
    listing = "\n".join(f"{group}: {' '.join(suites)}" for group, suites in GROUPS.items())
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "names", nargs="*", metavar="SUITE or GROUP", help="by default all, which takes hours"
    )
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of recordings")
    parser.add_argument("--page", type=Path, default=PROJECT / "docs/figures.md", help="the page to write")
    parser.add_argument("--quick", action="store_true", help="try slow suites at a small size; write no page")
    options = parser.parse_args(arguments)
    for name in set(options.names) - {*GROUPS, *GROUP_OF}:
        parser.error(f"no suite or group is called '{name}'; {suggest(name, [*GROUPS, *GROUP_OF])}")
    suites = dict.fromkeys(suite for name in options.names or GROUPS for suite in GROUPS.get(name, [name]))
    count, missed, skipped = 0, [], []
    for suite in suites:
        print(suite, flush=True)
        figures: list[Figure] = []
        began_s = time.monotonic()
        try:
            run_suite(suite, options, figures)
        except SkippedError as reason:
            skipped.append(f"Skipped {suite}: {reason}")
        except Exception as error:  # One broken suite must not cost the hours that the others take.
            traceback.print_exc()
            missed.append(f"Failed {suite}: {error!r:.200}")
        print(f"  took {time.monotonic() - began_s:.0f} s")
        count += len(figures)
        missed += [f"Missed {suite}: {figure.name}" for figure in figures if not figure.met]
    print("", *skipped, *missed, f"{count} figures, {len(missed)} missed or failed.", sep="\n")
    return int(bool(missed) or not count)


if __name__ == "__main__":
    sys.exit(main())
