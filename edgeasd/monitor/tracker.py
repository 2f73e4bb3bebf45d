"""Raising an alert when a condition lasts, and clearing it when the condition is over."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from edgeasd.events.alerts import AlertEvent, AlertKind, Severity
from edgeasd.model.examples import Example
from edgeasd.model.model import Model
from edgeasd.monitor.conditions import Finding, Step
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.persistence import KEPT_WINDOWS, CalmSpell, Persistence
from edgeasd.monitor.settings import AlertSettings


@dataclass(frozen=True)
class Report:
    """What an alert says, and what is learned if a user calls it normal."""

    message: str
    severity: Severity = "warning"
    examples: Sequence[Example] = ()
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Rule:
    kind: AlertKind
    report: Callable[[Model, Sequence[Step]], Report]
    """From the windows that bore the condition out."""
    ending: str
    raise_s: float | None = None
    clear_s: Callable[[AlertSettings], float] = lambda settings: settings.clear_s
    """How long the condition must hold, if not `persistence_s`, and how long it must be absent."""
    owns: Callable[[AlertEvent], bool] = lambda alert: alert.score is not None
    """Which alerts of its kind it raised. Others are about a time or a dead signal, and have no score."""
    differs: Callable[[Step, AlertEvent], bool] = lambda step, alert: False
    """Whether a window differs enough from an open alert to replace it."""


class Tracker:
    def __init__(
        self,
        finding: Finding,
        rule: Rule,
        model: Model,
        settings: AlertSettings,
        incidents: Incidents,
        hop_s: float,
    ) -> None:
        self.examples: dict[str, Sequence[Example]] = {}
        """For its last alert, by id."""
        self._finding, self._rule, self._model, self._incidents = finding, rule, model, incidents
        raise_s = settings.persistence_s if rule.raise_s is None else rule.raise_s
        self._clear_s = rule.clear_s(settings)
        self._persistence = Persistence(raise_s, model.recipe.window_s, hop_s)
        self._calm_spell = CalmSpell(min(self._clear_s, settings.persistence_s), self._clear_s)
        self._behind: deque[Step] = deque(maxlen=min(max(1, round(raise_s / hop_s)), KEPT_WINDOWS))

    def add_window(self, step: Step) -> list[AlertEvent]:
        holds = step.findings.get(self._finding)
        if holds is None or not (holds or self._incidents.open or self._persistence.pending):
            return []
        rule, same_kind = self._rule, self._incidents.of_kind(self._rule.kind)
        alerts = list(filter(rule.owns, same_kind))
        new = holds and (not alerts or rule.differs(step, alerts[-1]))
        if new:
            self._behind.append(step)
        if self._persistence.add_window(new, step.step_s):
            return self._raise(step, same_kind, alerts)
        if alerts and self._calm_spell.add_window(not holds, holds, step.step_s):
            return [self._incidents.clear(alert, rule.ending, **step.where) for alert in alerts]
        return []

    def _raise(self, step: Step, same_kind: list[AlertEvent], replaced: list[AlertEvent]) -> list[AlertEvent]:
        report = self._rule.report(self._model, self._behind)
        follows = same_kind[-1].id if same_kind else None
        details = step.where | report.details
        alert = self._incidents.raise_(
            self._rule.kind, report.message, severity=report.severity, follows=follows, **details
        )
        self.examples, self._calm_spell = {alert.id: report.examples}, CalmSpell(self._clear_s, self._clear_s)
        self._persistence.reset()
        self._behind.clear()
        ending = f"The {self._rule.kind} has changed again."
        return [alert, *(self._incidents.clear(old, ending, **step.where) for old in replaced)]
