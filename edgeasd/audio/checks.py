"""Telling a working microphone's signal from a broken one's.

Each check takes samples as the device gave them, and gives the fault as part of a sentence.
"""

import numpy as np

from edgeasd.audio.hiss import FAINT_HISS, MAINS_HZ, mains_lines, only_hiss, spectrum
from edgeasd.audio.window import Array

SLICE_S = 0.1
DEAD_CHANNEL_DB = 20.0
FULL_SCALE = 0.99
CLIPPED_SHARE = 0.1
MAX_PEAK = 100.0
DROP_OUT_S = 0.004
DROPPED_SHARE = 0.003
"""A window can lose this share of its sound without a change in its score."""
PADDING_S = 0.25
"""Recorders and encoders leave up to this much silence at the ends of a file."""
MAX_LOOP_S = 5.0
"""Longer than a driver's buffer, and shorter than a recording that someone plays over and over."""
RESPEAKER_RAW = range(1, 5)

ZEROS = "the signal is all zeros"
CLIPS = "the signal clips constantly; turn the gain down"
BEYOND_SCALE = "the samples are far beyond full scale; check audio.format"
DROPS_OUT = "the sound drops out; check the cable and the power supply"
HISS = "only hiss arrives, though another channel has sound"


def _slices(samples: Array, length: int) -> Array:
    """(..., n) as (..., slices, length)."""
    length = min(samples.shape[-1], length)
    count = samples.shape[-1] // length
    return samples[..., : count * length].reshape(*samples.shape[:-1], count, length)


def _swing(samples: Array, rate_hz: int) -> Array:
    """From trough to peak in the median slice of each channel, which ignores clicks and drop-outs."""
    with np.errstate(invalid="ignore", over="ignore"):
        swings = np.ptp(_slices(samples, round(SLICE_S * rate_hz)), axis=-1)
    return np.asarray(np.nan_to_num(np.median(swings, axis=-1), posinf=0))


def microphone_channels(sound: Array, rate_hz: int) -> range:
    """The channels of (channels, n) that can come straight from a microphone.

    The ReSpeaker USB array has six. Its first is processed for speech, which suppresses a machine's sound,
    and its last is the playback. It is known by its signals, since a file or a command gives no name.
    """
    if len(sound) == RESPEAKER_RAW.stop + 1:
        swing = _swing(sound, rate_hz)
        if not swing[-1] and swing[RESPEAKER_RAW].all():
            return RESPEAKER_RAW
    return range(len(sound))


def live_channel(sound: Array, rate_hz: int) -> int | None:
    """The first microphone in (channels, n) that is within `DEAD_CHANNEL_DB` of the loudest, if any lives."""
    if len(sound) == 1:
        return 0
    rows = microphone_channels(sound, rate_hz)
    swing = _swing(sound := sound[rows.start : rows.stop], rate_hz)
    swing[[bool(level and mains_hum(row, rate_hz)) for level, row in zip(swing, sound, strict=True)]] = 0
    return rows[np.argmax(swing >= swing.max() * 10 ** (-DEAD_CHANNEL_DB / 20))] if swing.any() else None


def broken_signal(samples: Array, rate_hz: int) -> str | None:
    """The faults that show even in a fraction of a second of one channel."""
    slices = _slices(samples, round(SLICE_S * rate_hz))
    lively = 2 * np.count_nonzero(slices[:, 0] != slices[:, -1]) > len(slices)
    if lively and -FULL_SCALE < samples.min() <= samples.max() < FULL_SCALE:  # A NaN fails this test.
        return None
    low, high = slices.min(axis=1), slices.max(axis=1)
    peak = np.maximum(high, -low)
    if not (np.isfinite(peak).all() and np.isfinite(samples[slices.size :]).all()):
        return "the samples are not numbers (NaN or infinity)"
    flat = low == high
    if flat.mean() >= 0.5:
        return "the signal is stuck at one value" if high[flat].any() else ZEROS
    if peak.max() > MAX_PEAK:  # Features would overflow, and a score of NaN raises no alert.
        return BEYOND_SCALE
    # Float audio can pass 1.0 unharmed, so only what stops at full scale has clipped.
    loud = slices[(peak >= FULL_SCALE) & (peak <= 1.0)]
    if ((np.abs(loud) >= FULL_SCALE).mean(axis=1) > CLIPPED_SHARE).sum() >= len(slices) / 2:
        return CLIPS
    return None


def drop_out(samples: Array, rate_hz: int, at_start: bool = False) -> str | None:
    """One value held in the midst of lively sound. Very quiet sound holds values too, but is not lively."""
    length = max(16, round(DROP_OUT_S * rate_hz))
    # Three samples of each slice clear most windows, in a tenth of the time that all of them take.
    slices = _slices(samples[1:], length)
    alike = (slices[:, 0] == slices[:, -1]) & (slices[:, 0] == slices[:, slices.shape[1] // 2])
    if np.count_nonzero(alike) <= DROPPED_SHARE * len(slices):
        return None
    changes = _slices(samples[1:] != samples[:-1], length)
    held = np.asarray(~changes.any(axis=1))
    dropped = 0
    for first, end in np.flatnonzero(np.diff(held, prepend=False, append=False)).reshape(-1, 2):
        padding = (end == len(held) or (first == 0 and at_start)) and (
            end - first
        ) * length < PADDING_S * rate_hz
        around = [
            side for side in (changes[max(0, first - 5) : first], changes[end : end + 5]) if len(side) > 1
        ]
        clipped = abs(samples[first * length]) >= FULL_SCALE
        if not (padding or clipped) and all(side.mean(axis=1).max() > 0.6 for side in around):
            dropped += end - first
    return DROPS_OUT if dropped > DROPPED_SHARE * len(held) else None


def loop(samples: Array, rate_hz: int) -> str | None:
    """The newest sound is an exact copy of what came just before, which no microphone's noise allows."""
    probe = min(round(SLICE_S * rate_hz), len(samples) // 2)
    if not probe:
        return None
    anchor = len(samples) - probe + int(np.argmax(samples[-probe:]))  # a rare value leaves few candidates
    longest = min(round(MAX_LOOP_S * rate_hz), len(samples) // 2)
    periods = longest - np.flatnonzero(samples[max(0, anchor - longest) : anchor] == samples[anchor])[::-1]
    for at in range(len(samples) - 1, len(samples) - probe, -max(1, probe // 32)):
        if not len(periods := periods[samples[at - periods] == samples[at]]):
            return None
    for period in periods[:8].tolist():
        span = max(period, min(rate_hz, len(samples) // 2))
        if np.array_equal(samples[-span:], samples[-span - period : -period]):
            power = np.sort(np.abs(np.fft.rfft(samples[-period:].astype(float))[1:]) ** 2)
            if power[:-8].sum() > 1e-4 * power.sum():  # a generator's test tone repeats too
                return f"the same {period / rate_hz:.2g} s of sound repeats exactly, so the driver is stuck"
            break
    return None


def lost_channel(sound: Array, channel: int, rate_hz: int) -> str | None:
    """Hiss on one channel of (channels, n), which cannot be a stop, since the others still hear."""
    if len(sound) > 1 and only_hiss(sound[channel], rate_hz):
        swing = _swing(sound, rate_hz)
        if swing[channel] < swing[microphone_channels(sound, rate_hz)].max() * 10 ** (-DEAD_CHANNEL_DB / 20):
            return HISS
    return None


def _repeats(samples: Array, lag: int) -> bool:
    samples = samples - samples.mean()
    return bool(samples[lag:] @ samples[:-lag] > 0.5 * (samples[lag:] @ samples[lag:]))


def mains_hum(samples: Array, rate_hz: int) -> str | None:
    """Mains harmonics with next to nothing between them."""
    lag = round(rate_hz / 10)  # a whole number of cycles at either frequency
    if len(samples) < 5 * lag:
        return None
    samples = samples[-10 * rate_hz :]
    # The spectrum is slow to take. It mostly shows the middle, so that must repeat as well as the end.
    middle, reach = len(samples) // 2, max(len(samples) // 10, 2 * lag)
    if not (_repeats(samples[-5 * lag :], lag) and _repeats(samples[middle - reach : middle + reach], lag)):
        return None
    hz, power = spectrum(samples, rate_hz)
    for mains_hz in MAINS_HZ:
        order, lines = mains_lines(hz, mains_hz)
        hum, rest = power[lines].sum(), power[~lines].sum()
        if power[lines & (order <= 3)].sum() < hum / 20:  # a tone that happens to lie on a high harmonic
            continue
        # A cable picks up the mains frequency itself, while a transformer's core sounds at twice that.
        picked_up = power[lines & (order % 2 == 1)].sum() > hum / 4
        if (picked_up and hum > 1_000 * rest) or (
            hum > 9 * rest and FAINT_HISS.fits(hz[~lines], power[~lines])
        ):
            return f"only {mains_hz} Hz mains hum arrives; check the microphone's plug and cable"
    return None


def signal_fault(samples: Array, rate_hz: int, at_start: bool = False) -> str | None:
    """Why a window of one channel is not usable sound; None if it is."""
    return (
        broken_signal(samples, rate_hz) or mains_hum(samples, rate_hz) or drop_out(samples, rate_hz, at_start)
    )
