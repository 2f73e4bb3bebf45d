"""Naming the damaged part of a bearing from the envelope spectrum, or saying nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edgeasd.audio.window import Array, Doubles
from edgeasd.diagnosis.bearings import Bearing
from edgeasd.diagnosis.envelope_spectrum import EnvelopeSpectrum, envelope_spectrum
from edgeasd.events.explanation import BearingFinding, Part

FRAME_TURNS = 32
LEAST_TURNS = 12
"""In fewer turns of the shaft, a bearing's rates cannot be told from the shaft's harmonics."""
HARMONICS = np.arange(1, 6)
SHOWN_HARMONICS = 3
SLIP = 0.02
"""The elements slip, so a real rate is within this share of the computed one."""
SPEED_ERROR = 0.03
"""The shaft's own lines are sought this far from the speed that was given."""
FINDING_DB = 12.5
"""The mean height of the harmonics. A healthy bearing has faint lines at the same rates."""
CHANGED_DB = 10.0
"""The same, for sound that is known to have changed."""
DOUBT_DB = 3.0
"""Added for a single frame, and divided by their number."""
LINE_DB = 6.0
"""Each of the first three harmonics must stand this high."""
MAINS_HZ = np.array([50.0, 60.0])
_STEPS = np.linspace(-1, 1, 241)


@dataclass(frozen=True)
class Diagnosis:
    spectrum: EnvelopeSpectrum
    shaft_hz: float
    """As its lines show it, or else as it was given."""
    finding: BearingFinding | None
    band: int
    """The band that shows the finding, or the clearest lines."""

    def shown(self, bearings: Sequence[Bearing]) -> tuple[Doubles, Doubles]:
        """The rates and heights to draw: that band, as far as the first harmonics of every part reach."""
        top_hz = (SHOWN_HARMONICS + 0.2) * _highest_order(bearings) * self.shaft_hz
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
    shaft_hz = _shaft_hz(spectrum, rpm / 60)
    rows = [
        (*row, part, bearing)
        for bearing in bearings
        for part, order in bearing.orders.items()
        for row in _rows_of_lines(spectrum, shaft_hz, order, part, least_db)
    ]
    if not rows:
        return Diagnosis(spectrum, shaft_hz, None, int(spectrum.lines_db.max(axis=1).argmax()))
    strength_db, rate_hz, band, part, _ = max(rows, key=lambda row: row[0])
    same = [(p, bearing.name) for _, hz, _, p, bearing in rows if abs(hz / rate_hz - 1) < SLIP / 4]
    if any(other != part for other, _ in same):  # the rate fits two parts, so either would be a guess
        return Diagnosis(spectrum, shaft_hz, None, band)
    finding = BearingFinding(
        part=part,
        bearing=" or ".join(dict.fromkeys(name for _, name in same)),
        rate_hz=round(rate_hz, 2),
        order=round(rate_hz / shaft_hz, 3),
        strength_db=round(strength_db, 1),
    )
    return Diagnosis(spectrum, shaft_hz, finding, band)


def _shaft_hz(spectrum: EnvelopeSpectrum, given_hz: float) -> float:
    rates_hz = given_hz * (1 + SPEED_ERROR * _STEPS)
    heights_db = spectrum.at(np.outer(HARMONICS, rates_hz)).mean(axis=1).max(axis=0)
    best = int(heights_db.argmax())
    clear = heights_db[best] >= LINE_DB + DOUBT_DB / spectrum.frames and 0 < best < len(rates_hz) - 1
    return float(rates_hz[best]) if clear else given_hz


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
    for band, step in np.argwhere(found[:, 1:-1] & (np.diff(np.sign(np.diff(heights_db))) < 0)).tolist():
        rate_hz, height_db = float(rates_hz[step + 1]), float(heights_db[band, step + 1])
        of_shaft = _off_multiple(rate_hz, shaft_hz) <= max(abs(rate_hz - expected_hz), 0.003 * rate_hz)
        of_mains = _off_multiple(rate_hz, MAINS_HZ).min() <= 0.002 * rate_hz
        if not (of_shaft or of_mains or _is_harmonic(spectrum, band, rate_hz, height_db, part)):
            yield height_db, rate_hz, band


def _off_multiple(rate_hz: float, base_hz: float | Doubles) -> Doubles:
    return np.asarray(np.abs(rate_hz - np.rint(rate_hz / base_hz) * base_hz))


def _is_harmonic(spectrum: EnvelopeSpectrum, band: int, rate_hz: float, height_db: float, part: Part) -> bool:
    """Whether lines stand between its own, so that they all belong to something slower."""
    # A ball strikes twice in each of its turns, and the two strikes differ.
    for divisor in (3, 4, 5) if part == "ball" else (2, 3, 4, 5):
        between = np.array([k for k in range(1, 3 * divisor) if k % divisor])
        if np.median(spectrum.at(between * rate_hz / divisor)[band]) >= height_db / 2:
            return True
    return False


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
