"""Gathering evidence until it shows a new sound: quickly for a gross one, slowly for a faint one."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from edgeasd.model.model import Model
from edgeasd.model.modes.steadiness import SPAN_S
from edgeasd.monitor.conditions import Step
from edgeasd.monitor.memory import Nature
from edgeasd.monitor.nature import is_one_sound, nature_of
from edgeasd.monitor.persistence import CALM, KEPT_WINDOWS, SPARSE_SHARE, Persistence, SlowTest, is_brief
from edgeasd.monitor.settings import AlertSettings


@dataclass(frozen=True)
class NewSound:
    nature: Nature
    steps: Sequence[Step]
    """The windows behind it."""


def _kept() -> deque[Step]:
    return deque(maxlen=KEPT_WINDOWS)


@dataclass
class _Run:
    persistence: Persistence
    odd: deque[Step] = field(default_factory=_kept)

    def reset(self) -> None:
        self.persistence.reset()
        self.odd.clear()


class FastEvidence:
    """Windows over the threshold. The running machine's time passes only while it runs."""

    def __init__(self, model: Model, settings: AlertSettings, hop_s: float) -> None:
        self._model, window_s = model, model.recipe.window_s
        self._threshold = settings.threshold
        self._hop_s = hop_s
        self._needed = min(max(1, round(settings.persistence_s / hop_s)), KEPT_WINDOWS // 2)
        self._running, self._paused = (
            _Run(Persistence(settings.persistence_s, window_s, hop_s)) for _ in range(2)
        )
        self._recent = _kept()

    def add(self, step: Step, new: bool, reported: Sequence[Nature]) -> NewSound | None:
        """A `new` window is odd, and no open alert accounts for it. `reported` tells of those alerts."""
        off = step.phase.off
        run = self._paused if off else self._running
        if not off:
            self._recent.append(step)
        elif not any(each.phase.surely_running for each in self._running.odd):
            self._running.reset()  # it may have been a loud noise in this pause
        nearly = not step.odd and not off and step.score >= CALM * self._threshold
        lasts = run.persistence.add_window(
            new, step.step_s, None if step.phase.partial else step.seen.stretch, nearly
        )
        if new:
            run.odd.append(step)
        elif not run.persistence.pending:
            run.odd.clear()
        if not lasts:
            return None
        # Odd windows before those that it takes to raise an alarm may have been another noise.
        steps = list(run.odd)[-self._needed :]
        nature: Nature
        if off or len(steps) * self._hop_s < SPAN_S / 2 or any(step.phase.partial for step in steps):
            nature = "pause" if off else "steady"
        elif is_one_sound(self._model, steps):
            earlier = list(self._recent)[-3 * self._needed :] if "irregular" in reported else []
            nature = nature_of(self._model, steps, self._threshold, earlier)
        elif len(run.odd) >= 2 * self._needed:
            nature = "irregular"
        else:
            return None  # the last of these sounds may yet prove to last
        run.reset()
        return NewSound(nature, steps)


class SlowEvidence:
    """Windows of the running machine that stay over its drift limit."""

    def __init__(self, test: SlowTest, settings: AlertSettings, window_s: float, hop_s: float) -> None:
        self._test = test
        self._window_s = window_s
        self._sparse_windows = min(KEPT_WINDOWS, 2 * settings.persistence_s / SPARSE_SHARE / hop_s)
        self._behind: dict[int, deque[Step]] = defaultdict(_kept)
        self._elevated = 0

    def add(self, step: Step, reported: Sequence[Nature]) -> NewSound | None:
        if step.phase.off or step.phase.partial:
            return None
        mode, stretch, test = step.phase.mode, step.seen.stretch, self._test
        self._elevated = (self._elevated + 1) * (test.excess(step.score, mode, step.step_s) > 0)
        # A passing noise touches two windows at most. Brief sounds in every window are the machine's.
        if stretch and is_brief(stretch, self._window_s) and 0 < self._elevated <= 2:
            return None
        known = set(reported) - {"pause"}
        if "faint" in known or (known and step.odd):
            test.reset(mode)
            return None
        behind = self._behind[mode]
        if not test.sum(mode):
            behind.clear()
        behind.append(step)
        if not test.add_window(step.score, mode, step.step_s) or known:
            return None
        # A fault that comes and goes is about to raise an alarm, and needs no warning first.
        if len(behind) < self._sparse_windows and sum(each.odd for each in behind) >= SPARSE_SHARE * len(
            behind
        ):
            return None
        test.reset(mode)
        return NewSound("faint", self._behind.pop(mode))
