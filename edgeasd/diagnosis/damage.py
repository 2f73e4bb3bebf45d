"""Naming the damaged part of a bearing from the envelope spectrum, or saying nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edgeasd.audio.window import Array, Doubles
from edgeasd.diagnosis.bearings import Bearing
from edgeasd.diagnosis.envelope_spectrum import EnvelopeSpectrum, envelope_spectrum
from edgeasd.diagnosis.lines import (
    DOUBT_DB,
    HARMONICS,
    LINE_DB,
    SAME_RATE,
    Speed,
    is_harmonic,
    is_mains,
    measure_speed,
    off_multiple,
    peaks,
)
from edgeasd.events.explanation import BearingFinding, Part

FRAME_TURNS = 32
LEAST_TURNS = 12
"""In fewer turns of the shaft, a bearing's rates cannot be told from the shaft's harmonics."""
SHOWN_HARMONICS = 3
SLIP = 0.02
"""The elements slip, so a real rate is within this share of the computed one."""
FINDING_DB = 12.5
"""The mean height of the harmonics. A healthy bearing has faint lines at the same rates."""
CHANGED_DB = 10.0
"""The same, for sound that is known to have changed."""
_STEPS = np.linspace(-1, 1, 241)


@dataclass(frozen=True)
class Diagnosis:
    spectrum: EnvelopeSpectrum
    speed: Speed
    finding: BearingFinding | None
    band: int
    """The band that shows the finding, or the clearest lines."""
    unnamed_hz: float | None = None
    """The rate of a row of lines that would be a finding if the speed were confirmed."""

    def shown(self, bearings: Sequence[Bearing]) -> tuple[Doubles, Doubles]:
        """The rates and heights to draw: that band, as far as the first harmonics of every part reach."""
        top_hz = (SHOWN_HARMONICS + 0.2) * _highest_order(bearings) * self.speed.shaft_hz
        rates_hz = self.spectrum.rates_hz
        return rates_hz[rates_hz <= top_hz], self.spectrum.lines_db[self.band, rates_hz <= top_hz]


def _highest_order(bearings: Sequence[Bearing]) -> float:
    return max(max(bearing.orders.values()) for bearing in bearings)


def frame_length_s(rpm: float) -> float:
    return max(1.0, FRAME_TURNS * 60 / rpm)


def least_length_s(rpm: float) -> float:
    return max(0.25, LEAST_TURNS * 60 / rpm)


def frame_spectra(
    sound: Array, rate_hz: int, rpm: float, bearings: Sequence[Bearing]
) -> Iterator[EnvelopeSpectrum]:
    """Of each frame of a sound (n,). A sound that is shorter than a frame is one, if it is long enough."""
    length = min(len(sound), round(frame_length_s(rpm) * rate_hz))
    if length / rate_hz >= least_length_s(rpm):
        top_hz = 1.1 * HARMONICS[-1] * _highest_order(bearings) * rpm / 60
        for start in range(0, len(sound) - length + 1, length):
            yield envelope_spectrum(sound[start : start + length], rate_hz, top_hz)


def find_damage(
    sounds: Iterable[Array], rate_hz: int, rpm: float, bearings: Sequence[Bearing]
) -> BearingFinding | None:
    """From a few windows (n,) of an alert, all of one length. They need not follow on from each other."""
    if not bearings:
        return None
    spectra = [each for sound in sounds for each in frame_spectra(sound, rate_hz, rpm, bearings)]
    return diagnose(sum(spectra[1:], spectra[0]), rpm, bearings, CHANGED_DB).finding if spectra else None


def diagnose(
    spectrum: EnvelopeSpectrum, rpm: float, bearings: Sequence[Bearing], least_db: float = FINDING_DB
) -> Diagnosis:
    def rows_at(speed: Speed) -> list[tuple[float, float, int, Part, Bearing]]:
        """The strongest comes first."""
        rows = [
            (*row, part, bearing)
            for bearing in bearings
            for part, order in bearing.orders.items()
            for row in _rows_of_lines(spectrum, speed.shaft_hz, order, part, least_db)
        ]
        return sorted(rows, key=lambda row: -row[0])

    rows = rows_at(speed := measure_speed(spectrum, rpm / 60))
    if rows and speed.other_hz:
        # A worn bearing often shows its cage's lines, which must not pass for a shaft at another speed.
        _, rate_hz, _, part, struck = rows[0]
        cage_hz = rate_hz * struck.orders["cage"] / struck.orders[part]
        rows = rows_at(speed := measure_speed(spectrum, rpm / 60, cage_hz))
    if not rows:
        return Diagnosis(spectrum, speed, None, int(spectrum.lines_db.max(axis=1).argmax()))
    strength_db, rate_hz, band, part, struck = rows[0]
    if not speed.confirmed and (speed.other_hz or not _shows_its_part(spectrum, band, rate_hz, part, struck)):
        return Diagnosis(spectrum, speed, None, band, rate_hz)
    same = [(p, bearing.name) for _, hz, _, p, bearing in rows if abs(hz / rate_hz - 1) < SLIP / 4]
    if any(other != part for other, _ in same):  # the rate fits two parts, so either would be a guess
        return Diagnosis(spectrum, speed, None, band)
    finding = BearingFinding(
        part=part,
        bearing=" or ".join(dict.fromkeys(name for _, name in same)),
        rate_hz=round(rate_hz, 2),
        order=round(rate_hz / speed.shaft_hz, 3),
        strength_db=round(strength_db, 1),
    )
    return Diagnosis(spectrum, speed, finding, band)


def _shows_its_part(
    spectrum: EnvelopeSpectrum, band: int, rate_hz: float, part: Part, bearing: Bearing
) -> bool:
    """Whether the row shows which part it is without the shaft's lines, so that a wrong speed cannot mislead.

    Damage that turns passes in and out of the load, which puts a sideband on each side of its lines.
    Only the outer race stands still and has none. The sidebands of a ball are at the cage's rate.
    """

    def has_sidebands(of: Part) -> bool:
        turn_hz = rate_hz / bearing.orders[of] * (bearing.orders["cage"] if of == "ball" else 1)
        sides_db = spectrum.at(np.add.outer(HARMONICS[:3] * rate_hz, [-turn_hz, turn_hz]))[band]
        return bool(np.median(sides_db) >= LINE_DB)

    if part == "outer-race":
        return not (has_sidebands("inner-race") or has_sidebands("ball"))
    return part != "cage" and has_sidebands(part)


def _rows_of_lines(
    spectrum: EnvelopeSpectrum, shaft_hz: float, order: float, part: Part, least_db: float
) -> Iterator[tuple[float, float, int]]:
    """The strength, rate and band of each row of lines that only this part of the bearing explains."""
    expected_hz = order * shaft_hz
    rates_hz = expected_hz * (1 + SLIP * _STEPS)
    lines_db = spectrum.at(np.outer(HARMONICS, rates_hz))
    # A narrow resonance carries few harmonics, so three very clear ones are as good as five.
    heights_db = np.maximum(lines_db.mean(axis=1), lines_db[:, :3].mean(axis=1) - LINE_DB)
    found = heights_db >= least_db + DOUBT_DB / spectrum.frames
    found &= lines_db[:, :3].min(axis=1) >= LINE_DB
    for band, step in np.argwhere(found & peaks(heights_db)).tolist():
        rate_hz, height_db = float(rates_hz[step]), float(heights_db[band, step])
        of_shaft = off_multiple(rate_hz, shaft_hz) <= max(abs(rate_hz - expected_hz), SAME_RATE * rate_hz)
        # A ball strikes twice in each of its turns, and the two strikes differ.
        divisors = (3, 4, 5) if part == "ball" else (2, 3, 4, 5)
        if not (of_shaft or is_mains(rate_hz) or is_harmonic(spectrum, band, rate_hz, height_db, divisors)):
            yield height_db, rate_hz, band


def strongest_tone_hz(sound: Array, rate_hz: int, low_hz: float, high_hz: float) -> float | None:
    """The tone that holds most of the power of a band of a sound (n,), if one does."""
    frames = sound[: len(sound) // rate_hz * rate_hz].reshape(
        -1, rate_hz
    )  # one second each, so a bin is 1 Hz
    power = (np.abs(np.fft.rfft(frames * np.hanning(rate_hz))) ** 2).sum(axis=0)
    hz = np.arange(len(power))
    inside = (hz >= low_hz) & (hz <= high_hz)
    peak_hz = int((power * inside).argmax())
    near = np.abs(hz - peak_hz) <= max(2, 0.005 * peak_hz)
    if 3 * near.sum() > inside.sum() or power[near].sum() <= 2 * power[inside & ~near].sum():
        return None
    return float(np.average(hz[near], weights=power[near]))
