"""Telling a working microphone's signal from a broken one's."""

import numpy as np

from edgeasd.audio.window import Array

SLICE_S = 0.1
DEAD_CHANNEL_DB = 20.0
CLIPPED_SHARE = 0.1


def _slices(samples: Array, rate_hz: int) -> Array:
    """(..., n) as (..., slices, length). Judging by the median slice ignores clicks and short drop-outs."""
    length = min(samples.shape[-1], round(SLICE_S * rate_hz))
    count = samples.shape[-1] // length
    return samples[..., : count * length].reshape(*samples.shape[:-1], count, length)


def live_channel(samples: Array, rate_hz: int) -> int:
    """The first channel of (channels, n) that is within `DEAD_CHANNEL_DB` of the loudest."""
    if len(samples) == 1:
        return 0
    swing = np.nan_to_num(np.median(np.ptp(_slices(samples, rate_hz), axis=-1), axis=-1), posinf=0)
    return int(np.argmax(swing >= swing.max() * 10 ** (-DEAD_CHANNEL_DB / 20)))


def signal_fault(samples: Array, rate_hz: int) -> str | None:
    """Why one channel (n,), as the device gave it, is not usable sound; None if it is."""
    slices = _slices(samples, rate_hz)
    low, high = slices.min(axis=1), slices.max(axis=1)
    if not np.isfinite(high - low).all():
        return "the samples are not numbers (NaN or infinity)"
    flat = low == high
    if flat.mean() >= 0.5:
        return "the signal is stuck at one value" if high[flat].any() else "the signal is all zeros"
    peak = np.maximum(high, -low)
    # Float audio can pass 1.0 unharmed, so only what stops at full scale has clipped.
    loud = slices[(peak >= 0.99) & (peak <= 1.0)]
    if ((np.abs(loud) >= 0.99).mean(axis=1) > CLIPPED_SHARE).sum() >= len(slices) / 2:
        return "the signal clips constantly; turn the gain down"
    return None
