"""One verdict on a whole recording, from the verdicts on its windows."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgeasd.audio.files import TooShortError
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.explanation import describe, explain
from edgeasd.diagnosis.observation import Deafness, Observation
from edgeasd.diagnosis.shaft_clues import ShaftClues
from edgeasd.errors import EdgeasdError
from edgeasd.events.base import Record
from edgeasd.events.explanation import Explanation
from edgeasd.events.windows import WindowEvent
from edgeasd.model.model import Model
from edgeasd.monitor.monitor import LEVEL_ALARM_DB
from edgeasd.monitor.settings import AlertSettings
from edgeasd.wording import clock, counted, sentence

Outcome = Literal["pass", "fail", "unusable"]

TAIL_SHARE = 0.2
LEAST_TAIL = 0.3
"""Training sets passing noises aside, so its held-out scores show less of the tail than a long file will."""
FIRM_WINDOWS = 300
MARGIN, LEAST_SINGLE = 1.15, 0.8
"""A clip gives a fault no time to add up. So where that many held-out windows show that there is room,
the threshold of a short file is lowered to this margin over 99% of them, but no further than this."""
SHORT_CLIP_S = 5.0
"""Up to this length, or that of a window, a file fails as soon as one window is over the threshold."""
UNJUDGED = {
    "bandwidth": "it lacks high frequencies that the model learned from",
    "noise": "the surroundings drown the machine",
}


class FileVerdict(Record):
    file: str
    verdict: Outcome
    condition: str
    """What decided it: a window's `condition`, `microphone`, `short` or `unreadable`."""
    reason: str
    score: float | None
    """The highest of its windows' scores."""
    threshold: float | None
    """What that score may reach, given the file's length and how many of its windows are odd."""
    offset_s: float | None
    """The start of the window that shows the reason best."""
    duration_s: float
    windows: int
    windows_over: int
    """Those over the threshold of a short file."""
    explanation: Explanation | None = None


@dataclass(frozen=True)
class FileThreshold:
    """Keeps a long healthy file from failing more often than a short one, as Simes's test does.

    The high scores of healthy sound are passing noises, which thin out as a power of their score. So in a
    file of n units, the k-th highest score may reach (n / k) ** `tail` times the threshold.
    """

    single: float
    tail: float
    unit_s: float
    """The length of sound that counts as one."""

    @classmethod
    def of(cls, model: Model, settings: AlertSettings) -> "FileThreshold":
        tail, single = LEAST_TAIL, 1.0
        if held_out := model.calibration.scales[model.machine].held_out:
            # Near the threshold of 1, the mean excess of the highest scores estimates that power.
            scores = np.minimum(held_out, 2)
            start = np.quantile(scores, 1 - TAIL_SHARE)
            tail = max(tail, float((scores[scores >= start] - start).mean()))
        if len(held_out) >= FIRM_WINDOWS:
            single = float(np.clip(MARGIN * np.quantile(held_out, 0.99), LEAST_SINGLE, 1))
        return cls(single * settings.threshold, tail, max(SHORT_CLIP_S, model.recipe.window_s))

    def at(self, length_s: float) -> float:
        return self.single * math.pow(max(1, length_s / self.unit_s), self.tail)

    def exceeded(self, scores: Iterable[float], length_s: float) -> float | None:
        """The lowest threshold that the scores of the anomalous windows pass, if they pass any."""
        ranked = enumerate(sorted(scores, reverse=True), 1)
        return min((limit for k, score in ranked if score > (limit := self.at(length_s / k))), default=None)


class FileJudge:
    """Hears all that reading one file gave, in order."""

    def __init__(self, file: str, model: Model, threshold: FileThreshold, hop_s: float, shaft: Shaft) -> None:
        self._file, self._model, self._threshold, self._shaft = file, model, threshold, shaft
        self._hop_s, self._window_s = hop_s, model.recipe.window_s
        self._counts: Counter[str] = Counter()
        self._worst: dict[str, Observation] = {}
        self._rpm: dict[str, float | None] = {}
        """By condition: the highest-scoring window, and the plant's speed during it."""
        self._odd_scores, self._new_speeds = array("d"), array("d")
        self._over = 0
        self._end_s = 0.0
        self._trouble: tuple[str, str] | None = None

    def add_window(self, seen: Observation, window: WindowEvent, rpm: float | None) -> None:
        condition = window.condition
        if condition == "speed":  # one window can misjudge the speed, so unless most agree its score decides
            self._new_speeds.append(window.speed or 1)
            condition = "anomaly" if window.score > window.threshold else "normal"
        # A window that is normal in spite of a higher score than that is a start or a stop.
        if condition in ("normal", "level") and self._threshold.single < window.score <= window.threshold:
            condition = "anomaly"
        self._counts[condition] += 1
        self._over += window.score > self._threshold.single
        self._end_s = window.offset_s + window.duration_s
        if condition == "anomaly":
            self._odd_scores.append(window.score)
        if condition not in self._worst or window.score > self._worst[condition].verdict.score:
            self._worst[condition], self._rpm[condition] = seen, rpm

    def miss(self, cause: Deafness | EdgeasdError) -> None:
        if isinstance(cause, EdgeasdError):
            reason = sentence(str(cause).removeprefix(f"{self._file}: "))
            self._trouble = "unreadable", reason
            if isinstance(cause, TooShortError):
                self._trouble = "short", f"{reason} Record for longer, or train with a shorter --window."
            return
        where = f" from {clock(self._end_s)}" if self._end_s else ""
        self._trouble = self._trouble or ("microphone", f"It holds no usable sound{where}: {cause.fault}.")
        self._end_s += self._hop_s if self._end_s else self._window_s

    def verdict(self) -> FileVerdict:
        length_s = min(self._running * self._window_s, self._end_s)
        passed = self._threshold.exceeded(self._odd_scores, length_s)
        outcome, condition, reason = self._decide(passed is not None)
        highest = max(self._worst.values(), key=lambda seen: seen.verdict.score, default=None)
        shown, why = highest if condition in ("normal", "speed") else self._worst.get(condition), None
        if condition == "anomaly" and shown:
            why, reason = self._why(shown)
        return FileVerdict(
            file=self._file,
            verdict=outcome,
            condition=condition,
            reason=reason,
            score=highest.verdict.score if highest else None,
            threshold=(passed or self._threshold.at(length_s)) if highest else None,
            offset_s=shown.example.offset_s if shown else None,
            duration_s=self._end_s,
            windows=self._counts.total(),
            windows_over=self._over,
            explanation=why,
        )

    @property
    def _running(self) -> int:
        return sum(self._counts[condition] for condition in ("normal", "level", "anomaly"))

    def _decide(self, abnormal: bool) -> tuple[Outcome, str, str]:
        """What is known to be wrong comes first, then what could not be judged."""
        if 2 * len(self._new_speeds) > self._running:
            speed = f"{np.median(self._new_speeds):.0%} of its usual speed"
            return "fail", "speed", f"The machine runs at {speed}, which the model has not learned."
        if abnormal:
            return "fail", "anomaly", ""
        if stopped := self._worst.get("stopped"):
            quiet_db = stopped.verdict.comparison.quiet_db
            quieter = f": it is {quiet_db:.0f} dB quieter than it ever was in training" * (quiet_db >= 1)
            return "fail", "stopped", f"The machine is not running{self._share('stopped')}{quieter}."
        level = ""
        if 2 * self._counts["level"] > self._running:
            gain_db = self._worst["level"].verdict.comparison.gain_db
            way = "louder" if gain_db > 0 else "quieter"
            level = f"The whole sound is {abs(gain_db):.0f} dB {way} than in training"
            if abs(gain_db) >= LEVEL_ALARM_DB:
                return "fail", "level", f"{level}: the machine or the microphone's gain has changed."
        if self._trouble:
            return "unusable", *self._trouble
        for condition, cause in UNJUDGED.items():
            # Noise passes, and any long recording holds some.
            if self._counts[condition] > (self._running if condition == "noise" else 0):
                return "unusable", condition, f"It cannot be judged{self._share(condition)}: {cause}."
        if not self._running:
            return "unusable", "off", "The machine is off throughout, so there is nothing to judge."
        if level:
            return "pass", "level", f"{level}, and otherwise normal."
        if odd := self._counts["anomaly"]:
            usual = f"{counted(odd, 'odd window')} in {self._running:,} is usual for a healthy machine."
            return "pass", "normal", f"It sounds normal: {usual}"
        return "pass", "normal", "It sounds normal."

    def _share(self, condition: str) -> str:
        count, total = self._counts[condition], self._counts.total()
        return "" if count == total else f" in {count:,} of its {total:,} windows"

    def _why(self, seen: Observation) -> tuple[Explanation, str]:
        parts = ShaftClues(self._shaft)
        parts.keep(seen.sound, self._rpm["anomaly"])
        why = parts.added_to(explain([seen], self._window_s, 0.0), 1)
        change = describe(why, self._window_s, self._model.faults.name([seen.example]))
        return why, f"It sounds wrong, worst at {clock(seen.example.offset_s)}: {change}."
