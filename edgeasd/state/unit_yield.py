"""The yield of a run of tests, and whether their scores are drifting."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from edgeasd.events.verdicts import UnitResult
from edgeasd.wording import counted, number

RUN = 15
"""The units whose median score shows a drift. One bad unit does not move it."""
DRIFT = 0.25
"""The good units of training have a median of 0, and that of a run strays by about a third of this."""


@dataclass(frozen=True)
class Yield:
    units: int
    """Serial numbers that have passed or failed."""
    first_passes: int
    passes: int
    """Units whose newest verdict is a pass."""
    tests: Counter[str]
    """By verdict."""
    drift: str | None

    @classmethod
    def of(cls, results: Sequence[UnitResult]) -> "Yield":
        judged = [result for result in results if result.verdict != "unusable"]
        first = {result.serial: result.verdict for result in reversed(judged)}
        last = {result.serial: result.verdict for result in judged}
        passes = ([*verdicts.values()].count("pass") for verdicts in (first, last))
        tests: Counter[str] = Counter(result.verdict for result in results)
        return cls(len(last), next(passes), next(passes), tests, _drift(judged))

    def in_words(self) -> str:
        tests = ", ".join(f"{self.tests[word]:,} {word}" for word in ("pass", "fail", "unusable"))
        said = f"{counted(self.tests.total(), 'test')}: {tests}."
        if self.units:
            said += (
                f" Of {counted(self.units, 'unit')}, {self.first_passes / self.units:.1%} passed at the "
                f"first test, and {self.passes / self.units:.1%} at their last."
            )
        return " ".join(filter(None, [said, self.drift]))


def _drift(judged: Sequence[UnitResult]) -> str | None:
    # A unit that is tested again and again must count once, and an earlier model's scores not at all.
    scores: dict[str, float] = {}
    for result in reversed(judged):
        if result.model_id == judged[-1].model_id and result.score is not None and len(scores) < RUN:
            scores.setdefault(result.serial, result.score)
    if len(scores) < RUN or (usual := median(scores.values())) < DRIFT:
        return None
    return (
        f"The scores have drifted: the last {RUN} units have a median of {number(usual)}, where the good "
        "units of training have 0. Check the parts, the fixture and the microphone."
    )
