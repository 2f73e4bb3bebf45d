"""What a suite is given, and what it gives back.

A suite is a module in one of the groups' packages, unless its name starts with an underscore. Its docstring
is its title and its method, and its function `measure(run)` yields figures.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
BUILD = PROJECT / "build"

Case = tuple[str, object, object]
"""Its name, what was measured, and whether that is what should happen."""


class SkippedError(Exception):
    """The suite needs something that this computer lacks."""


def needs(package: str) -> None:
    if not find_spec(package):
        raise SkippedError(f"{package} is not installed")


@dataclass(frozen=True)
class Run:
    data_folder: Path
    scratch: Path
    """An empty folder, which is removed when the suite ends."""
    quick: bool = False

    @property
    def data(self) -> Path:
        if not self.data_folder.is_dir():
            raise SkippedError(f"there is no folder of recordings at {self.data_folder}; give it with --data")
        return self.data_folder

    def tool(self, name: str) -> Path:
        """A script in the folder `tools` beside the recordings."""
        if not (path := self.data.parent / "tools" / name).exists():
            raise SkippedError(f"{path} is missing")
        return path


@dataclass(frozen=True)
class Figure:
    name: str
    measured: object
    """Anything that prints well, or a mapping from the titles of several columns to such things."""
    target: str
    met: object
    cases: Sequence[Case] = ()
    """These are printed, and left off the page."""

    @property
    def columns(self) -> dict[str, str]:
        several = self.measured if isinstance(self.measured, Mapping) else {"Measured": self.measured}
        return {title: str(value) for title, value in several.items()}


def at_most(name: str, value: float, target: float, unit: str = "") -> Figure:
    return Figure(name, f"{value:.3g} {unit}".strip(), f"At most {target:g} {unit}".strip(), value <= target)


def in_every_case(name: str, target: str, cases: Iterable[Case], summary: str = "") -> Figure:
    cases = list(cases)
    missed = [case.strip() for case, _, met in cases if not met]
    count = f"{len(cases) - len(missed)} of {len(cases)} cases"
    measured = ". ".join(filter(None, [summary, count, missed and f"Not: {'; '.join(missed)}"]))
    return Figure(name, measured, target, cases and not missed, cases)
