"""Playing files through a model as one stretch of monitoring, and keeping count of what it said."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from edgeasd.audio.batch import Work, map_files
from edgeasd.audio.files import display_name
from edgeasd.audio.framing import Framing
from edgeasd.audio.window import Window
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.observation import Deafness, Observation, is_deafness, observe, observing_steps
from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent, AlertKind, Severity
from edgeasd.events.base import Event
from edgeasd.events.verdicts import FileVerdict
from edgeasd.events.windows import Condition, WindowEvent
from edgeasd.model.model import Model
from edgeasd.model.unit_limit import LEAST_SHARE
from edgeasd.monitor.incidents import Incidents
from edgeasd.monitor.monitor import Monitor
from edgeasd.monitor.settings import AlertSettings
from edgeasd.offline.file_verdict import FileJudge, FileThreshold
from edgeasd.offline.unit_judge import UnitJudge
from edgeasd.plant.log import PlantLog
from edgeasd.plant.state import PlantState

ObservedFile = tuple[str, Iterable[Observation | Deafness | EdgeasdError]]
"""A file's name, and what reading it gave, which can be gone through once."""


def unit_framing(model: Model, channel: int | None = None) -> Framing:
    """How a recording is cut to be judged alone, to its last sample."""
    return replace(model.framing(channel=channel, tail_s=0), least_share=LEAST_SHARE)


@dataclass
class Tally:
    """What the alert policy made of a replay at one sensitivity."""

    sensitivity: float
    windows: int = 0
    over: int = 0
    """Windows over the threshold, those of a stopped machine included."""
    conditions: Counter[Condition] = field(default_factory=Counter)
    deaf: int = 0
    passed_over: int = 0
    """Windows of the running machine that went unjudged, because the plant said that it was off."""
    raised: Counter[tuple[AlertKind, Severity]] = field(default_factory=Counter)
    still_open: dict[str, AlertEvent] = field(default_factory=dict)
    """By id."""
    first_anomaly: AlertEvent | None = None
    plant_problem: str | None = None
    errors: list[str] = field(default_factory=list)
    """One for each file that could not be read to its end."""

    def count(self, event: Event) -> None:
        if isinstance(event, WindowEvent):
            self.windows += 1
            self.over += event.score > event.threshold
            self.conditions.update(event.conditions or [event.condition])
        elif isinstance(event, AlertEvent) and event.status == "raised":
            self.raised[event.kind, event.severity] += 1
            self.still_open[event.id] = event
            if event.kind == "anomaly":
                self.first_anomaly = self.first_anomaly or event
        elif isinstance(event, AlertEvent):
            del self.still_open[event.id]


@dataclass(frozen=True)
class Replay:
    model: Model
    settings: AlertSettings
    name: str
    framing: Framing
    pause_s: float = 0.0
    """Wall time for each window; 0 is full speed."""
    other_sensitivities: Sequence[float] = ()
    plant: PlantLog | None = None
    shaft: Shaft = field(default_factory=Shaft)
    units: Callable[[], UnitJudge] | None = None
    """Takes the place of the model's limit for single units, while that limit is being set."""

    def observer(self) -> Callable[[Window], Observation | Deafness]:
        return partial(observe, self.model, keep_sound=self._keeps_sound)

    @property
    def _keeps_sound(self) -> bool:
        return bool(self.shaft.rpm or self.plant)

    @contextmanager
    def reading(self, files: Sequence[Path], workers: int = 1) -> Iterator[Iterator[ObservedFile]]:
        """Workers are forked, so enter this before starting any thread."""
        work = Work(observing_steps(self.model, self._keeps_sound), is_deafness)
        with map_files(files, self.framing, work, workers) as results:
            yield (
                (display_name(files[index]), map(itemgetter(1), group))
                for index, group in groupby(results, itemgetter(0))
            )

    def monitor(self, sensitivity: float | None = None) -> Monitor:
        settings = (
            self.settings.model_copy(update={"sensitivity": sensitivity}) if sensitivity else self.settings
        )
        return Monitor(self.model, settings, Incidents(self.name), self.framing.step_s, shaft=self.shaft)

    @cached_property
    def _file_threshold(self) -> FileThreshold:
        return FileThreshold.of(self.model, self.settings)

    def _judge(self, name: str) -> FileJudge:
        rule, stated = self._file_threshold, self.model.summary.limit
        units = self.units() if self.units else None
        if rule.limit and stated and not units:
            units = UnitJudge(rule.limit.rate, stated.unit_windows, stated.level_db)
        return FileJudge(name, self.model, self.settings, rule, self.framing.step_s, self.shaft, units)

    def verdict(self, file: ObservedFile, emit: Callable[[Event], None] = lambda _: None) -> FileVerdict:
        """On one recording, judged alone."""
        verdicts: list[FileVerdict] = []
        self.play([file], emit, verdicts.append)
        return verdicts[0]

    def _plant_during(self, seen: Observation | Deafness) -> PlantState:
        if not self.plant or isinstance(seen, Deafness):
            return PlantState()
        return self.plant.at(seen.example.recording, seen.example.offset_s + self.model.recipe.window_s / 2)

    def play(
        self,
        files: Iterable[ObservedFile],
        emit: Callable[[Event], None],
        judged: Callable[[FileVerdict], None],
    ) -> list[Tally]:
        """As one stretch of monitoring, at the set sensitivity. Its tally comes first, then the others'."""
        sensitivities = dict.fromkeys([self.settings.sensitivity, *self.other_sensitivities])
        runs = [(self.monitor(each), Tally(each)) for each in sensitivities]
        due_s = time.monotonic()
        for name, results in files:
            judge = self._judge(name)
            for seen in results:
                if not isinstance(seen, Observation):
                    judge.miss(seen)
                if isinstance(seen, EdgeasdError):
                    runs[0][1].errors.append(str(seen))
                    continue
                if self.pause_s:
                    due_s += self.pause_s
                    time.sleep(max(0.0, due_s - time.monotonic()))
                plant = self._plant_during(seen)
                for index, (monitor, tally) in enumerate(runs):
                    tally.deaf += isinstance(seen, Deafness)
                    tally.plant_problem = tally.plant_problem or monitor.plant_problem
                    events = monitor.step(seen, plant)
                    tally.passed_over += bool(monitor.last and monitor.last.passed_over)
                    for event in events:
                        tally.count(event)
                        if index == 0:
                            emit(event)
                    if index == 0 and monitor.last:
                        judge.add_window(monitor.last, (e for e in events if isinstance(e, AlertEvent)))
            judged(judge.verdict())
        return [tally for _, tally in runs]
