"""A sound beside a normal one: spectrograms on one scale, their difference, and audio to play."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from edgeasd.audio.window import RATE_HZ, Array, Doubles
from edgeasd.events.explanation import Explanation
from edgeasd.features import filterbanks
from edgeasd.web.charts import Axis, Chart, Span, even_ticks
from edgeasd.wording import hertz

BANDS = 96
FRAME_S = 0.064
MAX_COLUMNS = 320
LEAST_RANGE_DB, MOST_RANGE_DB = 35.0, 75.0
NOTICEABLE_DB = 3.0
FULL_CHANGE_DB = 10.0
MAX_MARKS = 3
SHADES = 64

_TICKS_HZ = (250, 500, 1000, 2000, 4000, 7000, 12_000, 18_000)
# Red, green, blue and opacity. No change is clear, so the difference suits a light page and a dark one.
_LEVELS = [
    (9, 13, 31, 255),
    (27, 52, 104, 255),
    (22, 118, 142, 255),
    (112, 194, 140, 255),
    (252, 244, 186, 255),
]
_CHANGES = [
    (37, 110, 225, 255),
    (70, 150, 240, 150),
    (70, 150, 240, 0),
    (245, 140, 40, 0),
    (245, 140, 40, 170),
]
_CHANGES += [(222, 45, 38, 255)]


@dataclass(frozen=True)
class SoundPair:
    sound: Chart
    normal: Chart | None
    difference: Chart | None


@dataclass(frozen=True)
class _Bands:
    """Mel bands up to half a sample rate."""

    rate_hz: int
    frame: int
    weights: Array
    """(bins, BANDS)"""
    edges_hz: Doubles

    @property
    def axis(self) -> Axis:
        edges_hz = self.edges_hz
        ticks = [(hz, f"{hz // 1000}k" if hz >= 1000 else str(hz)) for hz in _TICKS_HZ if hz < edges_hz[-1]]
        ticks = ticks[-6:]
        return Axis(
            edges_hz[0], edges_hz[-1], ticks, "Hz", lambda hz: np.interp(hz, edges_hz, np.arange(BANDS + 1))
        )


@lru_cache(maxsize=4)
def _bands(rate_hz: int) -> _Bands:
    frame, corners_hz = round(FRAME_S * rate_hz), filterbanks.mel_corners_hz(BANDS, 0, rate_hz / 2)
    weights = filterbanks.triangles(corners_hz * RATE_HZ / rate_hz, frame).T / (
        corners_hz[2:] - corners_hz[:-2]
    )
    return _Bands(rate_hz, frame, weights.astype(np.float32), (corners_hz[:-1] + corners_hz[1:]) / 2)


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def listening_gain(sounds: Sequence[Array]) -> float:
    """Many microphones are too quiet for a phone's speaker. One gain for all keeps louder sounds louder."""
    return 0.9 / max([1e-6, *(float(np.abs(sound).max()) for sound in sounds)])


def wav(samples: Array, gain: float, rate_hz: int = RATE_HZ) -> bytes:
    """The one format that every browser plays."""
    file = io.BytesIO()
    soundfile.write(file, samples * gain, rate_hz, "PCM_16", format="WAV")
    return file.getvalue()


def _band_power(samples: Array, bands: _Bands) -> Array:
    """Shape (columns, BANDS). Frames overlap by half and are averaged, so no knock falls between columns."""
    padded = np.pad(samples, (0, max(0, bands.frame - len(samples))))
    frames = sliding_window_view(padded, bands.frame)[:: bands.frame // 2]
    power = np.abs(np.fft.rfft(frames * np.hanning(bands.frame).astype(np.float32))) ** 2 @ bands.weights
    starts = np.linspace(0, len(power), min(len(power), MAX_COLUMNS), endpoint=False).astype(int)
    return np.asarray(
        np.add.reduceat(power, starts) / np.diff(starts, append=len(power))[:, None], np.float32
    )


def spectrum_db(samples: Array, rate_hz: int) -> Doubles:
    """Shape (BANDS,). A mean of decibels, so a machine that starts or stops differs from a steady one."""
    return np.asarray(_decibels(_band_power(samples, _bands(rate_hz))).mean(axis=0))


def _band_mark(low_hz: float, high_hz: float, change_db: float) -> Span:
    return Span(low_hz, high_hz, "band", f"{change_db:+.0f} dB from {hertz(low_hz)} to {hertz(high_hz)}")


def compare(
    sound: Array, normal: Array | None, why: Explanation | None = None, rate_hz: int = RATE_HZ
) -> SoundPair:
    """Marks the bands and the time that an alert names, or else the bands that differ most."""
    marks = [_band_mark(band.low_hz, band.high_hz, band.change_db) for band in why.bands] if why else []
    brief = why and why.end_s - why.start_s < 0.9 * len(sound) / rate_hz
    when = [Span(why.start_s, why.end_s, "moment")] if why and brief else []
    bands = _bands(rate_hz)
    power = _band_power(sound, bands)
    usual = power if normal is None else _band_power(normal, bands)
    bottom_db, top_db = np.percentile(_decibels(np.r_[power, usual]), [3, 99.8])
    range_db = np.clip(top_db - bottom_db + 5, LEAST_RANGE_DB, MOST_RANGE_DB)

    def levels(description: str, samples: Array, each: Array) -> Chart:
        return _picture(description, samples, 1 + (_decibels(each) - top_db) / range_db, _LEVELS, bands)

    shown = levels("Spectrogram of this sound", sound, power)
    if normal is None:
        return SoundPair(replace(shown, rows=marks, columns=when), None, None)
    usual_db = _decibels(_smoothed(usual).mean(axis=0))
    change_db = _decibels(_smoothed(power)) - usual_db
    rows = marks or _changed_bands(_decibels(power.mean(axis=0)) - _decibels(usual.mean(axis=0)), bands)
    summary = "; ".join(row.label for row in rows) or "no band stands out"
    shades = 0.5 + change_db / (2 * FULL_CHANGE_DB)
    difference = _picture(f"Difference from the normal sound: {summary}", sound, shades, _CHANGES, bands)
    return SoundPair(
        replace(shown, rows=rows, columns=when),
        replace(levels("Spectrogram of normal sound", normal, usual), rows=rows),
        replace(difference, rows=rows, columns=when),
    )


def _changed_bands(change_db: Doubles, bands: _Bands) -> list[Span]:
    """The runs of bands in (BANDS,) that changed noticeably and the same way, the largest first."""
    way = np.sign(change_db) * (np.abs(change_db) >= NOTICEABLE_DB)
    runs = [run for run in np.split(np.arange(BANDS), np.flatnonzero(np.diff(way)) + 1) if way[run[0]]]
    runs.sort(key=lambda run: -np.abs(change_db[run]).sum())
    return [
        _band_mark(bands.edges_hz[r[0]], bands.edges_hz[r[-1] + 1], max(change_db[r], key=abs))
        for r in runs[:MAX_MARKS]
    ]


def _decibels(power: Array) -> Doubles:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-16)), float)


def _smoothed(power: Array) -> Array:
    """Single cells of noise swing by many decibels, which would read as change."""
    padded = np.pad(power, ((4, 4), (1, 1)), "edge")
    return np.asarray(sliding_window_view(padded, (9, 3)).mean(axis=(2, 3)))


def _picture(
    description: str, samples: Array, shades: Doubles, colours: Sequence[tuple[int, ...]], bands: _Bands
) -> Chart:
    """`shades` is (columns, BANDS), and runs from 0 to 1 through `colours`."""
    image = Image.fromarray(np.round(np.clip(shades.T[::-1], 0, 1) * (SHADES - 1)).astype(np.uint8))
    stops = np.linspace(0, SHADES - 1, len(colours))
    palette = np.array([np.interp(range(SHADES), stops, channel) for channel in zip(*colours, strict=True)])
    image.putpalette(palette.T.astype(np.uint8).tobytes(), "RGBA")
    file = io.BytesIO()
    image.save(file, "PNG")
    duration_s = len(samples) / bands.rate_hz
    time = Axis(0, duration_s, even_ticks(0, duration_s, "{:g} s".format))
    return Chart(description, time, bands.axis, image=data_url("image/png", file.getvalue()))
