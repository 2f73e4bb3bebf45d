"""Recognising an array or a reference microphone among a card's channels, from a few seconds of sound."""

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.checks import microphone_channels, signal_fault
from edgeasd.audio.layout import MOST_IN_AN_ARRAY, Layout
from edgeasd.audio.window import Array
from edgeasd.wording import listed

FRAME_S = 0.064
LEAST_FRAMES, MOST_FRAMES = 12, 64
LOW_HZ, WIDE_HZ = (100, 600), (100, 4_000)
CLOSE = 0.6
"""Microphones a few centimetres apart are at least this coherent at low frequencies, in any room."""
COPIED = 0.9999
"""Two channels that are this coherent throughout carry one microphone."""
CHANCE_TIMES = 4
"""A microphone is this much more coherent with the machine's than an empty input is."""
MATCHED_DB = 4.0
FURTHER_DB = (6.0, 35.0)


def suggest_layout(channels: Array, rate_hz: int) -> Layout | None:
    """From (channels, n) samples of the running machine. None if they show one microphone, or are few."""
    frame = round(FRAME_S * rate_hz)
    count = min(channels.shape[1] // frame, MOST_FRAMES)
    if len(channels) < 2 or count < LEAST_FRAMES:
        return None
    live = [row for row in microphone_channels(channels, rate_hz) if not signal_fault(channels[row], rate_hz)]
    if len(live) < 2:
        return None
    frames = channels[live, : count * frame].reshape(len(live), count, frame)
    low, high = (round(hz * FRAME_S) for hz in WIDE_HZ)
    spectra = np.fft.rfft(frames * np.hanning(frame).astype(np.float32))[..., low:high].transpose(2, 0, 1)
    products = (spectra @ spectra.conj().swapaxes(1, 2)).astype(complex)
    powers = np.einsum("fcc->fc", products).real + 1e-30
    coherence = np.abs(products) ** 2 / (powers[:, :, None] * powers[:, None])
    levels_db = 10 * np.log10(powers).mean(axis=0)

    copies = np.count_nonzero(np.tril(np.quantile(coherence, 0.1, axis=0) > COPIED, -1), axis=1) > 0
    close = np.median(coherence[: round(LOW_HZ[1] * FRAME_S) - low], axis=0) > CLOSE
    close &= (np.abs(levels_db[:, None] - levels_db) < MATCHED_DB) & ~copies & ~copies[:, None]
    group: NDArray[np.intp] = np.flatnonzero(close[np.lexsort((-levels_db, -close.sum(axis=1)))[0]])
    if not len(group):
        return None
    below_db = levels_db[group[0]] - levels_db
    hears = np.quantile(coherence[:, group[0]], 0.75, axis=0) > CHANCE_TIMES / count
    further = np.flatnonzero(hears & ~copies & (below_db >= FURTHER_DB[0]) & (below_db <= FURTHER_DB[1]))
    if len(group) < 2 and not len(further):
        return None
    machine = tuple(live[index] for index in group[:MOST_IN_AN_ARRAY])
    return Layout(machine=machine, reference=live[further[0]] if len(further) else None)


def layout_advice(channels: Array, rate_hz: int) -> str | None:
    """What to tell a user who has named neither an array nor a reference, if the sound shows one."""
    if not (layout := suggest_layout(channels, rate_hz)):
        return None
    keys = [f"array: {list(layout.array)}" if layout.array else f"channel: {layout.machine[0]}"]
    if layout.reference is not None:
        keys.append(f"reference: {layout.reference}")
    quoted = listed([f"'{key}'" for key in keys])
    return (
        f"This sounds like {layout}. To tell the machine from its surroundings, "
        f"set {quoted} under 'audio' in config.yaml and learn again."
    )
