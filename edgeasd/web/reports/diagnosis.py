"""The page that `diagnose --report` writes: each file's envelope spectrum, with the expected rates marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeasd.diagnosis.bearings import Bearing
from edgeasd.diagnosis.damage import SHOWN_HARMONICS, Diagnosis
from edgeasd.diagnosis.file_diagnosis import FileDiagnosis
from edgeasd.events.explanation import PART_NAMES, BearingFinding
from edgeasd.web.charts import Axis, Chart, even_ticks
from edgeasd.web.page import check_destination, write_page
from edgeasd.wording import hertz

MAX_FILES = 100
POINTS = 600


@dataclass(frozen=True)
class _Section:
    file: str
    message: str
    finding: BearingFinding | None
    rpm: float
    band: str
    chart: Chart


class DiagnosisReport:
    """Draws the files with the strongest findings, and counts the rest."""

    def __init__(self, path: Path, rpm: float, bearings: Sequence[Bearing]) -> None:
        check_destination(path)
        self.errors: list[str] = []
        self._path, self._rpm, self._bearings = path, rpm, bearings
        self._sections: list[_Section] = []
        self._files = self._findings = 0

    def add(self, found: FileDiagnosis) -> None:
        diagnosis = found.diagnosis
        self._files += 1
        self._findings += bool(diagnosis.finding)
        band = " to ".join(map(hertz, diagnosis.spectrum.bands_hz[diagnosis.band]))
        chart = _chart(diagnosis, self._bearings)
        self._sections.append(
            _Section(found.file, found.message, diagnosis.finding, 60 * diagnosis.speed.shaft_hz, band, chart)
        )
        self._sections.sort(key=lambda each: -each.finding.strength_db if each.finding else 0)
        del self._sections[MAX_FILES:]

    def close(self) -> None:
        write_page(
            self._path,
            "diagnosis.html",
            rpm=self._rpm,
            bearings=self._bearings,
            sections=self._sections,
            files=self._files,
            findings=self._findings,
            errors=self.errors,
            part_names=PART_NAMES,
        )


def _chart(diagnosis: Diagnosis, bearings: Sequence[Bearing]) -> Chart:
    rates_hz, lines_db = diagnosis.shown(bearings)
    peaks = [
        part[lines_db[part].argmax()]
        for part in np.array_split(range(len(rates_hz)), min(POINTS, len(rates_hz)))
    ]
    top_db = max(20.0, 1.1 * lines_db.max())
    chart = Chart(
        "Envelope spectrum, with the rates at which each part of the bearing would strike",
        Axis(0, rates_hz[-1], even_ticks(0, rates_hz[-1]), "Impacts a second"),
        Axis(0, top_db, even_ticks(0, top_db), "dB above the noise"),
    )
    for bearing in bearings:
        for index, (part, order) in enumerate(bearing.orders.items(), 1):
            rate_hz, style = order * diagnosis.speed.shaft_hz, f"line series expected colour{index}"
            chart.draw(style, [([h * rate_hz] * 2, [0, top_db]) for h in range(1, SHOWN_HARMONICS + 1)])
            name = f" of {bearing.name}" * (len(bearings) > 1)
            chart.legend.append((style, f"{PART_NAMES[part].capitalize()}{name}, {rate_hz:.1f} Hz"))
    chart.draw("line spectrum", [(rates_hz[peaks], lines_db[peaks])])
    for peak in peaks:
        if lines_db[peak] >= max(3, lines_db[max(0, peak - 8) : peak + 9].max()):
            order = rates_hz[peak] / diagnosis.speed.shaft_hz
            reading = f"{rates_hz[peak]:.1f} Hz\n{order:.2f} times the shaft rate\n{lines_db[peak]:.0f} dB"
            chart.readout.append((chart.x.place(rates_hz[peak]), reading))
    return chart
