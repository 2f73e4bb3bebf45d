"""What the microphone hears just now, for `doctor` and the dashboard's live view."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from edgeasd.audio.checks import lost_channel, microphone_channels, signal_fault
from edgeasd.audio.hiss import only_hiss
from edgeasd.audio.layout import Layout
from edgeasd.audio.layout_advice import layout_advice
from edgeasd.audio.window import SILENCE_DBFS, Array

BANDS = 48
LOW_HZ, HIGH_HZ = 50.0, 20_000.0


class ChannelLevel(BaseModel, defer_build=True):
    level_dbfs: float
    peak_dbfs: float
    fault: str | None = None
    """Why it is not sound from a working microphone."""
    role: str | None = None
    """`scored`, `array` or `reference`; None if it is not used."""


class Listening(BaseModel, defer_build=True):
    """The newest second of sound. All but `channels` and `suggestion` describe the scored channel."""

    level_dbfs: float
    peak_dbfs: float
    centres_hz: list[float]
    bands_dbfs: list[float]
    rate_hz: int | None = None
    fault: str | None = None
    hiss: bool = False
    """Whether it is no more than a sound card's own noise."""
    channels: list[ChannelLevel] = []
    suggestion: str | None = None
    """A sentence about an array or a reference microphone that is connected but not used."""
    processed: bool = False
    """Whether a channel in use seems to be one of a ReSpeaker USB array's that are not raw."""


def _dbfs(power: Sequence[float] | Array) -> list[float]:
    return list((10 * np.log10(np.maximum(power, 10 ** (SILENCE_DBFS / 10), dtype=float))).round(1).tolist())


def measure(sound: Array, rate_hz: int, channel: int, layout: Layout | None) -> Listening:
    """From a few seconds of sound, as (channels, n)."""
    several = len(sound) > 1 and np.isfinite(sound).all()
    suggestion = layout_advice(sound, rate_hz) if several and not layout else None
    raw = microphone_channels(sound, rate_hz)
    used = layout.channels if layout else (channel,)
    sound = sound[:, -rate_hz:]
    finite = np.nan_to_num(sound, posinf=0, neginf=0).astype(np.float64)
    levels = []
    for index, row in enumerate(finite):
        level_dbfs, peak_dbfs = _dbfs([row.var(), np.abs(row).max() ** 2])
        fault = signal_fault(sound[index], rate_hz, at_start=True) or lost_channel(sound, index, rate_hz)
        role = layout.role(index) if layout else "scored" if index == channel else None
        levels.append(ChannelLevel(level_dbfs=level_dbfs, peak_dbfs=peak_dbfs, fault=fault, role=role))
    samples, scored = finite[channel] - finite[channel].mean(), levels[channel]
    taper = np.hanning(len(samples) + 2)[1:-1]
    # One bin a hertz, scaled so that the bins add up to the signal's power.
    power = 2 * np.abs(np.fft.rfft(samples * taper, rate_hz)) ** 2 / (rate_hz * taper @ taper)
    edges = np.geomspace(LOW_HZ, min(HIGH_HZ, rate_hz / 2), BANDS + 1)
    return Listening(
        level_dbfs=scored.level_dbfs,
        peak_dbfs=scored.peak_dbfs,
        centres_hz=np.sqrt(edges[:-1] * edges[1:]).round().tolist(),
        bands_dbfs=_dbfs(np.histogram(np.arange(len(power)), edges, weights=power)[0].tolist()),
        rate_hz=rate_hz,
        fault=scored.fault,
        hiss=not scored.fault and only_hiss(sound[channel], rate_hz),
        channels=levels,
        suggestion=suggestion,
        processed=any(each not in raw for each in used if each < len(sound)),
    )
