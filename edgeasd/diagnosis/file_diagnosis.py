"""Diagnosing a recording of any length, a stretch at a time, so that damage in a part of it is found too."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from edgeasd.audio.framing import Framing
from edgeasd.audio.recordings import Recording
from edgeasd.diagnosis.bearings import Bearing
from edgeasd.diagnosis.damage import Diagnosis, diagnose, frame_length_s, frame_spectra, least_length_s
from edgeasd.diagnosis.envelope_spectrum import EnvelopeSpectrum
from edgeasd.errors import EdgeasdError
from edgeasd.events.explanation import Part
from edgeasd.wording import clock

STRETCH_FRAMES = 20


@dataclass(frozen=True)
class FileDiagnosis:
    file: str
    diagnosis: Diagnosis
    """Of the stretch that shows the finding best; with no finding, of the whole file."""
    from_s: float | None = None
    """The start of the first stretch that shows it."""

    @property
    def message(self) -> str:
        speed, unnamed_hz = self.diagnosis.speed, self.diagnosis.unnamed_hz
        if finding := self.diagnosis.finding:
            since = f", from {clock(self.from_s)} on" if self.from_s else ""
            return f"It points to {finding.phrase}, {finding.strength_db:.0f} dB above the noise{since}."
        if speed.other_hz:
            return (
                f"No finding: the sound suggests {60 * speed.other_hz:,.0f} rpm, "
                f"not {60 * speed.shaft_hz:,.0f}. Measure the speed."
            )
        if unnamed_hz:
            return (
                f"No finding: something strikes {unnamed_hz:.1f} times a second, but the sound does not "
                "confirm the speed, so the part cannot be told. Measure the speed."
            )
        return "No finding: no clear row of lines stands at a rate of the bearing."

    def as_json(self, bearings: Sequence[Bearing]) -> dict[str, Any]:
        finding, shaft_hz = self.diagnosis.finding, self.diagnosis.speed.shaft_hz
        return {
            "file": self.file,
            "finding": finding and finding.part,
            "message": self.message,
            **{
                name: finding and getattr(finding, name)
                for name in ("bearing", "rate_hz", "order", "strength_db")
            },
            "from_s": self.from_s,
            "rpm": round(60 * shaft_hz, 1),
            "speed_confirmed": self.diagnosis.speed.confirmed,
            "expected_hz": {
                each.name: {part: round(order * shaft_hz, 2) for part, order in each.orders.items()}
                for each in bearings
            },
        }


def diagnose_file(
    path: Path, rpm: float, bearings: Sequence[Bearing], channel: int | None = None
) -> FileDiagnosis:
    return diagnose_recording(Recording.of_file(path), rpm, bearings, channel)


def diagnose_recording(
    recording: Recording, rpm: float, bearings: Sequence[Bearing], channel: int | None = None
) -> FileDiagnosis:
    """Names the part that most stretches show."""
    spectra = _spectra(recording, rpm, bearings, channel)
    votes: Counter[Part] = Counter()
    first_s: dict[Part, float] = {}
    best: dict[Part, tuple[float, Diagnosis]] = {}
    whole = None
    while stretch := list(islice(spectra, STRETCH_FRAMES)):
        total = sum((each for _, each in stretch[1:]), stretch[0][1])
        whole = whole + total if whole else total
        found = diagnose(total, rpm, bearings)
        if finding := found.finding:
            votes[finding.part] += len(stretch)
            first_s.setdefault(finding.part, stretch[0][0])
            if finding.part not in best or finding.strength_db > best[finding.part][0]:
                best[finding.part] = finding.strength_db, found
    for part, _ in votes.most_common(1):
        return FileDiagnosis(recording.name, best[part][1], first_s[part])
    assert whole
    return FileDiagnosis(recording.name, diagnose(whole, rpm, bearings))


def _spectra(
    recording: Recording, rpm: float, bearings: Sequence[Bearing], channel: int | None
) -> Iterator[tuple[float, EnvelopeSpectrum]]:
    """At least one frame's start and spectrum."""
    frame_s = min(frame_length_s(rpm), recording.duration_s or frame_length_s(rpm))
    if frame_s < least_length_s(rpm):
        raise EdgeasdError(
            f"{recording.name}: too short: {frame_s:.2f} s, and at {rpm:g} rpm "
            f"a diagnosis needs {least_length_s(rpm):.2f} s"
        )
    fault, heard = None, False
    for window in recording.windows(Framing(frame_s, channel=channel)):
        fault = fault or window.fault
        if not window.fault:
            for spectrum in frame_spectra(window.native, window.native_rate_hz, rpm, bearings):
                heard = True
                yield window.offset_s, spectrum
    if not heard:
        raise EdgeasdError(f"{recording.name}: {fault or 'too short for a diagnosis'}")
