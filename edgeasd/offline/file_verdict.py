"""One verdict on a whole recording.

A file fails if it raises an alarm, or an alert about the sound or the speed. A clip is too short for an
alert, so a file also fails on a condition that holds in most of it, or on scores too high for a healthy file.
If the model has a limit for single units, that limit says which scores and which levels are too high.
"""

import math
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edgeasd.audio.files import TooShortError
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.explanation import describe, explain
from edgeasd.diagnosis.observation import Deafness
from edgeasd.diagnosis.shaft_clues import ShaftClues
from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.explanation import Explanation
from edgeasd.events.verdicts import FileVerdict, Outcome
from edgeasd.events.windows import BY_URGENCY, Condition
from edgeasd.model.model import Model
from edgeasd.model.unit_limit import UnitLimit
from edgeasd.monitor.conditions import Step
from edgeasd.monitor.rules import RULES
from edgeasd.monitor.settings import AlertSettings
from edgeasd.monitor.tracker import Report
from edgeasd.offline.unit_judge import UnitJudge
from edgeasd.wording import clock, counted, duration, sentence

TAIL_SHARE = 0.2
LEAST_TAIL = 0.3
"""Training sets passing noises aside, so its held-out scores show less of the tail than a long file will."""
FIRM_WINDOWS = 300
MARGIN, LEAST_SINGLE = 1.15, 0.8
"""A clip gives a fault no time to add up. So where that many held-out windows show that there is room,
the threshold of a short file is lowered to this margin over 99% of them, but no further than this."""
SHORT_CLIP_S = 5.0
"""Up to this length, or that of a window, a file fails as soon as one window is over the threshold."""
RETEST = 0.08
"""A score within this of the threshold, on either side, is marked for a retest."""
REPORTED: tuple[Condition, ...] = ("stopped", "level", "speed")
UNJUDGED: dict[Condition, str] = {
    "microphone": "the microphone does not hear the room",
    "bandwidth": "it lacks high frequencies that the model learned from",
    "noise": "the surroundings drown the machine",
}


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
    limit: UnitLimit | None = None
    """If there is one, it scores the units, and `single` is its threshold."""

    @classmethod
    def of(cls, model: Model, settings: AlertSettings) -> "FileThreshold":
        tail, single = LEAST_TAIL, 1.0
        if held_out := model.calibration.scales[model.machine].held_out:
            # Near the threshold of 1, the mean excess of the highest scores estimates that power.
            scores = np.minimum(held_out, 2)
            start = np.quantile(scores, 1 - TAIL_SHARE)
            tail = max(tail, float((scores[scores >= start] - start).mean()))
        if (limit := UnitLimit.of(model)) and (stated := model.summary.limit):
            return cls(stated.chosen.threshold * settings.threshold, tail, stated.unit_s, limit)
        if len(held_out) >= FIRM_WINDOWS:
            single = float(np.clip(MARGIN * np.quantile(held_out, 0.99), LEAST_SINGLE, 1))
        return cls(single * settings.threshold, tail, max(SHORT_CLIP_S, model.recipe.window_s))

    def at(self, length_s: float) -> float:
        return self.single * math.pow(max(1, length_s / self.unit_s), self.tail)

    def exceeded(self, scores: Iterable[float], length_s: float) -> float | None:
        """The lowest threshold that the scores of the anomalous windows pass, if they pass any."""
        ranked = enumerate(sorted(scores, reverse=True), 1)
        return min((limit for k, score in ranked if score > (limit := self.at(length_s / k))), default=None)


def passed_over(windows: int) -> str:
    heard = f"The machine was heard running in {counted(windows, 'window')}"
    return f"{heard} that went unjudged, because the plant's log says that it was off."


class FileJudge:
    """Takes what the monitor made of one file's windows, in order."""

    def __init__(
        self,
        file: str,
        model: Model,
        settings: AlertSettings,
        threshold: FileThreshold,
        hop_s: float,
        shaft: Shaft,
        units: UnitJudge | None = None,
    ) -> None:
        self._units = units
        self._over_from = settings.threshold if units else threshold.single
        self._file, self._model, self._threshold, self._shaft = file, model, threshold, shaft
        self._settings, self._hop_s, self._window_s = settings, hop_s, model.recipe.window_s
        self._counts: Counter[str] = Counter()
        self._worst: dict[str, Step] = {}
        """The highest-scoring window of each condition, and under `normal` of all."""
        self._alerts: dict[str, AlertEvent] = {}
        """The most severe of each kind."""
        self._odd_scores = array("d")
        self._running = self._over = self._passed_over = 0
        self._end_s = 0.0
        self._trouble: tuple[str, str] | None = None

    def add_window(self, step: Step, alerts: Iterable[AlertEvent]) -> None:
        found: set[str] = {"normal", *(each for each, holds in step.findings.items() if holds)}
        judged = "anomaly" in step.findings and not step.phase.off
        # A start or a stop has no finding, and its high score is no evidence.
        if step.odd or (judged and step.score > self._over_from):
            found.add("anomaly")
            self._odd_scores.append(step.score)
        # Only the first window can be short, and only the last of several overlaps.
        first, whole = not self._end_s, step.step_s > self._hop_s - 1e-4
        if self._units and (judged or step.odd) and not step.findings.get("bandwidth"):
            found.add("judged")
            self._units.add(step.seen, step.step_s, first or whole)
        for condition in found:
            self._counts[condition] += 1
            if condition not in self._worst or step.score > self._worst[condition].score:
                self._worst[condition] = step
        for alert in alerts:
            if alert.status == "raised" and (alert.kind not in self._alerts or alert.severity == "alarm"):
                self._alerts[alert.kind] = alert
        self._running += judged or step.phase.partial
        self._over += step.score > self._over_from
        self._passed_over += step.passed_over
        self._end_s = step.seen.example.offset_s + self._window_s
        if first and not whole:
            self._end_s += step.step_s - self._window_s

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
        score, threshold, exceeded = self._scored()
        reports = {each: report for each in REPORTED if (report := self._report(each))}
        why = None
        if exceeded or "anomaly" in self._alerts:
            why, reports["anomaly"] = self._anomaly()
        outcome, condition, reason = self._decide(reports)
        others = [report.message for each, report in reports.items() if each != condition]
        if self._passed_over:
            others.append(passed_over(self._passed_over))
        by_score = outcome == "pass" or ([*reports] == ["anomaly"] and "anomaly" not in self._alerts)
        near = bool(self._units) and score is not None and abs(score - threshold) <= RETEST
        if retest := by_score and near:
            others.append("It is near the limit, so test it again.")
        shown = self._worst.get(condition) or (self._worst.get("judged") if outcome == "fail" else None)
        return FileVerdict(
            file=self._file,
            verdict=outcome,
            condition=condition,
            conditions=[each for each in BY_URGENCY if each in reports or self._is_unjudged(each)],
            reason=" ".join([reason, *others]),
            score=score,
            threshold=None if score is None else threshold,
            offset_s=shown.seen.example.offset_s if shown else None,
            duration_s=self._end_s,
            windows=self._counts["normal"],
            windows_over=self._over,
            explanation=why,
            retest=retest,
        )

    def _scored(self) -> tuple[float | None, float, bool]:
        """The file's score, what that may reach, and whether its scores are too high."""
        highest, rule = self._worst.get("normal"), self._threshold
        score, scores = highest.score if highest else None, self._odd_scores
        length_s = min(self._running * self._window_s, self._end_s)
        if self._units and (of_units := self._units.finish()):
            score, scores, length_s = max(of_units), of_units, len(of_units) * rule.unit_s
        if exceeded := rule.exceeded(scores, length_s):
            return score, exceeded, True
        alerted = "anomaly" in self._alerts and not self._units
        return score, self._settings.threshold if alerted else rule.at(length_s), False

    def _report(self, condition: Condition) -> Report | None:
        """Its alert, or the one that it would raise if it lasted. One window can misjudge gain or speed."""
        alert = self._alerts.get(condition)
        if condition == "level" and self._units and not (alert and alert.severity == "alarm"):
            return self._units.level()
        if alert:
            return Report(alert.message, alert.severity)
        if self._counts[condition] > (condition != "stopped") * self._running / 2:
            return RULES[condition].report(self._model, [self._worst[condition]])
        return None

    def _is_unjudged(self, condition: Condition) -> bool:
        """Noise passes, and any long recording holds some."""
        return condition in UNJUDGED and self._counts[condition] > self._running * (condition == "noise")

    def _decide(self, reports: dict[Condition, Report]) -> tuple[Outcome, str, str]:
        """What is known to be wrong comes first, then what could not be judged."""
        for condition in BY_URGENCY:
            if (report := reports.get(condition)) and (condition != "level" or report.severity == "alarm"):
                return "fail", condition, report.message
        if self._trouble:
            return "unusable", *self._trouble
        for condition in filter(self._is_unjudged, UNJUDGED):
            count, total = self._counts[condition], self._counts["normal"]
            share = "" if count == total else f" in {count:,} of its {total:,} windows"
            return "unusable", condition, f"It cannot be judged{share}: {UNJUDGED[condition]}."
        if not self._running:
            return "unusable", "off", "The machine is off throughout, so there is nothing to judge."
        if (running_s := self._running * self._hop_s) < min(self._settings.persistence_s, self._end_s / 3):
            runs = f"The machine runs for at most {duration(running_s)} of {duration(self._end_s)}"
            return "unusable", "off", f"{runs}, which is too little to judge."
        if level := reports.get("level"):
            return "pass", "level", level.message
        if odd := self._counts["anomaly"]:
            usual = f"{counted(odd, 'odd window')} in {self._running:,} is usual for a healthy machine."
            return "pass", "normal", f"It sounds normal: {usual}"
        return "pass", "normal", "It sounds normal."

    def _anomaly(self) -> tuple[Explanation | None, Report]:
        """Of the worst window. A faint change has none that stands out, so its alert speaks for it."""
        if not (worst := self._worst.get("anomaly") or self._worst.get("judged")):
            return self._alerts["anomaly"].explanation, Report(self._alerts["anomaly"].message)
        seen, parts = worst.seen, ShaftClues(self._shaft)
        parts.keep(seen.sound, worst.rpm)
        why = parts.added_to(explain([seen], self._window_s, 0.0), 1)
        change = describe(why, self._window_s, self._model.faults.name([seen.example]))
        speed = seen.verdict.undone_speed
        also = f" It also runs {abs(speed - 1):.0%} {'faster' if speed > 1 else 'slower'}."
        message = f"It sounds wrong, worst at {clock(seen.example.offset_s)}: {change}."
        message += also * (abs(speed - 1) >= 0.01 and not worst.findings.get("speed"))
        like_bad = self._units and self._units.like_bad and not self._model.faults.known
        return why, Report(f"{message} It resembles the known bad units." if like_bad else message)
