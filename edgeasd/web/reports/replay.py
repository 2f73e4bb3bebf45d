"""The page that `replay` and `check` write: the files, the timeline, the alerts and the worst sound."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from edgeasd.audio.framing import Framing
from edgeasd.audio.window import Window
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.base import Event
from edgeasd.events.verdicts import FileVerdict
from edgeasd.events.windows import WindowEvent
from edgeasd.web.charts import Axis, Chart, Span, even_ticks
from edgeasd.web.page import check_destination, write_page
from edgeasd.web.reports.clips import MAX_CLIPS, ClipReader, Wish
from edgeasd.web.timeline import KIND_TITLES, Stretch, timeline
from edgeasd.wording import clock

MAX_STRETCHES = 600
MAX_WORST = 5
"""Further odd windows are added until there are this many clips."""
MAX_ROWS = 300
NEIGHBOURS = 3
"""Of this many successive windows only the worst is shown, since they mostly sound alike."""
CLOCK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 43_200, 86_400)
MARKS = {
    "normal": "Normal",
    "off": "Not running",
    "microphone": "No sound",
    "short": "Too short",
    "unreadable": "Unreadable",
}
"""The conditions of a file that are no kind of alert, or are better named otherwise."""


@dataclass
class _Incident:
    raised: AlertEvent
    start_s: float
    window: WindowEvent | None
    end_s: float | None = None


@dataclass
class _Playing:
    """What is kept of the file that is being played, until its verdict says which of it matters."""

    start_s: float
    worst: dict[str, WindowEvent] = field(default_factory=dict)
    """By condition."""
    odd: dict[int, WindowEvent] = field(default_factory=dict)
    """The highest-scoring anomalous windows that are not neighbours."""


@dataclass(frozen=True)
class _FileRow:
    verdict: FileVerdict
    start_s: float
    window: WindowEvent | None

    @property
    def tone(self) -> str:
        if self.verdict.verdict == "pass":
            return "good" if self.verdict.condition == "normal" else "warn"
        return "bad" if self.verdict.verdict == "fail" else "unknown"

    @property
    def mark(self) -> str:
        return MARKS.get(self.verdict.condition) or KIND_TITLES[self.verdict.condition]

    @property
    def rank(self) -> tuple[int, bool, float]:
        """Worst first. A stopped machine scores high, and must not crowd out a fault."""
        order = ("bad", "unknown", "warn", "good").index(self.tone)
        return order, self.verdict.condition != "anomaly", -(self.verdict.score or 0)


class ReplayReport:
    """An output that keeps no sound and a bounded summary, and reads the few clips again at `close`.

    `files` gives the path of each event's `source`. Each file's events are followed by `add_file`.
    `listen` is the model's, so that the clips are the sound that it scored.
    """

    def __init__(
        self,
        path: Path,
        files: Mapping[str, Path],
        framing: Framing,
        title: str = "Replay",
        facts: Mapping[str, str] | None = None,
        listen: Callable[[Window], Window] = lambda window: window,
    ) -> None:
        check_destination(path)
        self._path, self._title, self._facts = path, title, dict(facts or {})
        self._reader = ClipReader(files, framing, listen)
        folders = zip(*(name.split("/")[:-1] for name in files), strict=False)
        self._folder = "/".join(same[0] for same in takewhile(lambda same: len(set(same)) == 1, folders))
        self._stretches: list[Stretch] = []
        self._windows_a_stretch = 1
        self._incidents: list[_Incident] = []
        self._open: dict[str, _Incident] = {}
        self._rows: list[_FileRow] = []
        self._counts: Counter[str] = Counter()
        self._further: list[WindowEvent] = []
        self._calm: list[WindowEvent] = []
        self._calm_stride = 1
        self._playing = _Playing(0.0)
        self._last: WindowEvent | None = None
        self._end_s = self._scored_s = 0.0

    def emit(self, event: Event) -> None:
        if isinstance(event, WindowEvent):
            self._window(event)
        elif isinstance(event, AlertEvent) and event.status == "raised":
            self._counts["alerts"] += 1
            self._counts["alarms"] += event.severity == "alarm"
            self._open[event.id] = _Incident(event, self._end_s, self._last if event.source else None)
            if len(self._incidents) < MAX_ROWS:
                self._incidents.append(self._open[event.id])
        elif isinstance(event, AlertEvent) and event.id in self._open:
            self._open.pop(event.id).end_s = self._end_s

    def add_file(self, verdict: FileVerdict) -> None:
        playing = self._playing
        window = next((w for w in playing.worst.values() if w.offset_s == verdict.offset_s), None)
        self._rows.append(row := _FileRow(verdict, playing.start_s, window))
        self._counts.update({"files": 1, row.tone: 1, "windows": verdict.windows})
        if len(self._rows) == 2 * MAX_ROWS:
            self._rows = self._worst_rows()
        if verdict.condition == "anomaly":
            further = [*self._further, *playing.odd.values()]
            self._further = sorted(further, key=lambda each: -each.score)[:MAX_WORST]
        self._end_s = max(self._end_s, playing.start_s + verdict.duration_s)
        self._playing = _Playing(self._end_s)

    def _worst_rows(self) -> list[_FileRow]:
        return sorted(self._rows, key=lambda row: row.rank)[:MAX_ROWS]

    def _window(self, window: WindowEvent) -> None:
        self._last, playing, score = window, self._playing, window.score
        self._counts["over"] += score > window.threshold
        at_s = playing.start_s + window.offset_s
        # Where windows overlap, each is drawn over the sound that it adds.
        new_s, self._end_s = max(at_s, self._end_s), at_s + window.duration_s
        self._scored_s += self._end_s - new_s
        self._extend(Stretch(new_s, self._end_s, 1, score, score, score, window.threshold))

        if score > playing.worst.setdefault(window.condition, window).score:
            playing.worst[window.condition] = window
        if window.anomalous:
            place = round(window.offset_s / window.duration_s) // NEIGHBOURS
            if score > playing.odd.setdefault(place, window).score:
                playing.odd[place] = window
            if len(playing.odd) > MAX_WORST:
                del playing.odd[min(playing.odd, key=lambda key: playing.odd[key].score)]
        if window.condition == "normal" and not self._open:
            if self._counts["calm"] % self._calm_stride == 0:
                self._calm.append(window)
            self._counts["calm"] += 1
            if len(self._calm) == 128:
                self._calm, self._calm_stride = self._calm[::2], 2 * self._calm_stride

    def _extend(self, new: Stretch) -> None:
        kept = self._stretches
        if kept and kept[-1].windows < self._windows_a_stretch and new.start_s - kept[-1].end_s < 1:
            kept[-1] = kept[-1].joined(new)
            return
        if len(kept) == MAX_STRETCHES:
            kept[:] = [a.joined(b) for a, b in zip(kept[::2], kept[1::2], strict=True)]
            self._windows_a_stretch *= 2
        kept.append(new)

    def close(self) -> None:
        rows = self._worst_rows()
        wishes = self._wishes(rows)
        # A window under the threshold in a file that failed may hold the same fault, only fainter.
        failed = {row.verdict.file for row in rows if row.tone == "bad"}
        calm = [window for window in self._calm if window.source not in failed] or self._calm
        numbers = {id(wish.window): number for number, wish in enumerate(wishes, 1)}
        write_page(
            self._path,
            "replay.html",
            title=self._title,
            facts=self._facts | ({"Folder": self._folder} if self._folder else {}),
            short=lambda source: source.removeprefix(f"{self._folder}/") if self._folder else source,
            counts=self._counts,
            rows=rows,
            clip_of=lambda window: numbers.get(id(window)),
            timeline=self._timeline(),
            scored_s=self._scored_s,
            incidents=self._incidents,
            sound=self._reader.excerpts(wishes, calm),
        )

    def _wishes(self, rows: list[_FileRow]) -> list[Wish]:
        """Every file that is not normal gets a clip before any gets a second."""
        files = [
            (row.tone, Wish(row.window, row.verdict.reason, row.verdict.explanation))
            for row in rows
            if row.window
        ]
        wishes = [wish for tone, wish in files if tone != "good"]
        alerted = [
            Wish(i.window, i.raised.message, i.raised.explanation) for i in self._incidents if i.window
        ]
        for wish in alerted:
            if all(wish.window.source != each.window.source for each in wishes):
                wishes.append(wish)
        for most, more in ((MAX_CLIPS, alerted), (MAX_WORST, map(Wish, self._further))):
            for wish in more:
                if len(wishes) < most and all(wish.window is not each.window for each in wishes):
                    wishes.append(wish)
        return wishes[:MAX_CLIPS] or [wish for _, wish in files[:2]]

    def _timeline(self) -> Chart | None:
        if not self._stretches:
            return None
        x = Axis(0, self._end_s, even_ticks(0, self._end_s, clock, CLOCK_STEPS_S))
        spans = [
            Span(
                each.start_s,
                self._end_s if each.end_s is None else each.end_s,
                each.raised.severity,
                f"{KIND_TITLES[each.raised.kind]} at {clock(each.start_s)}",
                f"#alert-{number}",
            )
            for number, each in enumerate(self._incidents, 1)
        ]
        chart = timeline(x, self._stretches, spans, clock)
        if 1 < len(self._rows) <= 40:
            starts_s = [row.start_s for row in self._rows[1:]]
            chart.draw("line edge", [([at_s, at_s], [chart.y.low, chart.y.high]) for at_s in starts_s])
            chart.legend.append(("line edge", "Next file"))
        return chart
