"""From several microphones to the machine's sound alone, and a measure of what came from elsewhere.

An array is summed into a fixed beam. What a reference microphone hears, less the machine's own sound, is
then cancelled from that beam, or from the one microphone, by a filter fitted to each window.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import soxr
from numpy.typing import NDArray

from edgeasd.audio.layout import Layout
from edgeasd.audio.window import RATE_HZ, Array, Doubles, Window
from edgeasd.features.common import BANDS
from edgeasd.kernels.beam import Complex, beamform, covariance, filter_and_sum
from edgeasd.microphones.balance import balance_db, microphone_fault
from edgeasd.microphones.covariances import TINY, power_of, shared_with, steadiest, steering_of
from edgeasd.microphones.direct_path import kept_on_machine
from edgeasd.microphones.rotation import RotationCheck, coherence_of

MOST_RATE_HZ = 48_000
DIRECTIONS = (2, 88)
"""The shape of `Steered.directions`, whose bands reach to 21 kHz."""
BEAM_FRAME_S = 0.128
"""Long enough to hold the early reflections, which come from the machine too."""
CANCELLER_FRAME_S = 0.5
"""Microphones that are metres apart hear the same sound only over the whole of a hall's reverberation."""
FRAMES_IN_A_WINDOW = 20
"""The fewest, end to end. A filter fitted to fewer cancels the machine by chance."""
CAUTION = 0.05
"""The canceller leaves a bin alone unless the reference holds over this share of the machine's power."""
FAINTEST_LEAK_DB = -22.0
"""No room keeps more of the machine from the reference; beyond this, the reference has less gain."""
LEAST_OUTSIDE_RATIO = 0.25
"""What is at least this strong at the reference, against the machine's microphone, is not the machine."""
DEAD_IN_ARRAY_DB, DEAD_REFERENCE_DB = 20.0, 45.0
"""How far under the loudest of the machine's microphones one is dead, before their balance is known."""
FADED_IN_ARRAY_DB, FADED_REFERENCE_DB = 6.0, 15.0
"""How much further than in training one may then fall."""
LEARNING_DB = 6.0
"""More while learning, since the beam may so far have been aimed on a pause."""
USUAL_LEAK_DB, ARRAY_LEAK_DB = -15.0, -6.0
LEVEL_WEIGHT = 0.25
"""In a window's presence. More would let a loud neighbour pass for the machine."""
_TELLING_HZ = (300.0, 6_000.0)
"""Above hum and wind, and within what every microphone hears."""


@dataclass(frozen=True, eq=False)
class Steered(Window):
    """A beamformer's output."""

    directions: Array | None = field(default=None, repr=False, kw_only=True)
    """(2, bands) in dB: its own energy, and that of the sound from elsewhere. NaN above its bandwidth."""
    presence_db: float = field(default=0.0, kw_only=True)
    """Higher while the machine runs than while it stands, or while something else covers it."""


@dataclass(frozen=True)
class Pause:
    """Sound that is under both limits goes through the beam that it was first learned through."""

    beamformer: "Beamformer"
    presence_db: float
    level_db: float


@dataclass(frozen=True, eq=False)
class Beamformer:
    layout: Layout
    rate_hz: int
    weights: Complex
    """(bins, channels): the fixed beam."""
    steering: Complex
    """(bins, channels): how each microphone hears what that beam hears."""
    floors_db: Array
    """(channels,): each one's lowest healthy level, against the loudest of the machine's microphones."""
    leak_db: float = USUAL_LEAK_DB
    """The machine's level at the reference against its own; for an array, the most that blocking leaves."""
    pause: "Pause | None" = None
    coherence: Complex | None = None
    """(bins, channels, channels), in the bins that `_telling` keeps: an array's mean while it was aimed."""

    @classmethod
    def unaimed(cls, layout: Layout, rate_hz: int, window_s: float) -> Self:
        """One that passes the first microphone unchanged."""
        rate_hz = min(max(rate_hz, RATE_HZ), MOST_RATE_HZ)
        frame_s = BEAM_FRAME_S if layout.reference is None else CANCELLER_FRAME_S
        fft_size = 2 ** round(math.log2(min(frame_s, window_s / FRAMES_IN_A_WINDOW) * rate_hz))
        weights = np.zeros((fft_size // 2 + 1, len(layout.channels)), np.complex64)
        weights[:, 0] = 1
        floors_db = np.full(len(layout.channels), -DEAD_REFERENCE_DB, np.float32)
        floors_db[: len(layout.machine)] = -DEAD_IN_ARRAY_DB
        return cls(layout, rate_hz, weights, weights, floors_db)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        machine, reference = arrays["machine"].tolist(), arrays["reference"].tolist()
        layout = Layout(machine=machine, reference=reference[0] if reference else None)
        weights, steering, floors_db = (arrays[name] for name in ("weights", "steering", "floors_db"))
        inner = {name.removeprefix("pause."): arrays[name] for name in arrays if name.startswith("pause.")}
        pause = Pause(cls.from_arrays(inner), *inner["under_db"].tolist()) if inner else None
        rate_hz, leak_db = int(arrays["rate_hz"]), float(arrays["leak_db"])
        return cls(layout, rate_hz, weights, steering, floors_db, leak_db, pause, arrays.get("coherence"))

    def arrays(self) -> dict[str, NDArray[Any]]:
        count = len(self.layout.machine)
        channels = {"machine": self.layout.channels[:count], "reference": self.layout.channels[count:]}
        arrays: dict[str, NDArray[Any]] = {name: np.array(rows, np.int64) for name, rows in channels.items()}
        for name in ("rate_hz", "weights", "steering", "floors_db", "leak_db"):
            arrays[name] = np.asarray(getattr(self, name))
        if self.coherence is not None:
            arrays["coherence"] = self.coherence
        if pause := self.pause:
            inner = pause.beamformer.arrays() | {"under_db": np.array([pause.presence_db, pause.level_db])}
            arrays |= {f"pause.{name}": value for name, value in inner.items()}
        return arrays

    def aimed(self, covariances: Complex) -> Self:
        """On the machine that is heard in these windows, given as (windows, bins, channels, channels)."""
        count, mean = len(self.layout.machine), covariances.mean(axis=0, dtype=np.complex128)
        weights, steering = np.zeros_like(self.weights), np.zeros_like(self.steering)
        weights[:, :count] = steadiest(covariances[..., :count, :count]) if count > 1 else 1
        steering[:] = steering_of(mean, weights)
        floors_db, leak_db = balance_db(self.layout, self._telling(mean)) - FADED_IN_ARRAY_DB, math.inf
        if count > 1 and (kept := kept_on_machine(weights[:, :count], steering[:, :count], self._bin_hz)):
            weights[:, :count], steering[:, :count] = kept
            steering[:, count:], leak_db = steering_of(mean, weights)[:, count:], ARRAY_LEAK_DB
        if self.layout.reference is not None:
            heard = self._bands(np.array([mean[:, -1, -1].real, power_of(mean, weights)]))[:, : BANDS.bands]
            leak_db = float(np.quantile(heard[0] - heard[1], 0.15))
            floors_db[-1] = min(leak_db, USUAL_LEAK_DB) - FADED_REFERENCE_DB
            # Blocking a steady neighbour, in the bins where it is the louder, would cancel the machine.
            most = max(LEAST_OUTSIDE_RATIO, 3 * 10 ** (leak_db / 10))
            steering[np.abs(steering[:, -1]) ** 2 > most, -1] = 0
        coherence = sum(coherence_of(self._of_array(each)) for each in covariances) / len(covariances)
        return replace(
            self,
            coherence=np.asarray(coherence) if count > 1 else None,
            weights=weights,
            steering=steering,
            floors_db=(floors_db - LEARNING_DB).astype(np.float32),
            leak_db=leak_db,
        )

    def learned(self) -> Self:
        """For use once learning is over."""
        return replace(self, floors_db=self.floors_db + np.float32(LEARNING_DB))

    def covariance(self, window: Window) -> Complex:
        return covariance(*self._sound(window), 2 * (len(self.weights) - 1))

    def __call__(self, window: Window) -> Window:
        """The machine's sound, as one channel. A window that is already one channel is left as it is."""
        if window.fault or window.mono:
            return window
        sound, rows = self._sound(window)
        if self.layout.reference is None:
            weights = self.weights
            beam, measured = beamform(sound, rows, weights)
        else:
            measured = covariance(sound, rows, 2 * (len(self.weights) - 1))
            weights = self._cancelling(measured)
            beam = filter_and_sum(sound, rows, weights)
        place: dict[str, Any] = {name: getattr(window, name) for name in ("source", "offset_s", "overlap_s")}
        if fault := self._fault(measured):
            return Window(np.zeros_like(window.samples), fault=fault, **place)
        presence_db, pause = self._presence_db(measured), self.pause
        if pause and presence_db < pause.presence_db and self.level_db(measured) < pause.level_db:
            return pause.beamformer(window)
        rate_hz = min(self.rate_hz, window.native_rate_hz)
        if rate_hz != self.rate_hz:
            beam = soxr.resample(beam, self.rate_hz, rate_hz)
        directions, bands = np.full(DIRECTIONS, np.nan, np.float32), (self._edges_hz[1:] <= rate_hz / 2).sum()
        powers = np.array([power_of(measured, weights), self._elsewhere(measured)])
        directions[:, :bands] = self._bands(powers)[:, :bands]
        place |= {"directions": directions, "presence_db": presence_db}
        steered = Steered.from_native(beam - beam.mean(), rate_hz, **place)
        missing = max(0, len(window.samples) - len(steered.samples))
        return replace(steered, samples=np.pad(steered.samples[: len(window.samples)], (0, missing)))

    def fault(self, window: Window) -> str | None:
        """Names rotated channels, or a microphone that no longer hears what the others hear."""
        return self._fault(self.covariance(window))

    def _fault(self, measured: Complex) -> str | None:
        rotated = self._rotation.fault(self._of_array(measured)) if self.layout.array else None
        return rotated or microphone_fault(self.layout, self._telling(measured), self.floors_db)

    @cached_property
    def _rotation(self) -> RotationCheck:
        # The steering alone holds the same ripples, though it shows them less well in a noisy plant.
        steered = self._of_array(self.steering[:, :, None] * self.steering[:, None].conj())
        learned = coherence_of(steered) if self.coherence is None else self.coherence
        return RotationCheck(self.layout.array, learned, self._bin_hz)

    def _of_array(self, measured: Complex) -> Complex:
        count = len(self.layout.machine)
        return self._telling(measured)[:, :count, :count]

    def _telling(self, by_bin: NDArray[Any]) -> NDArray[Any]:
        """The bins in which microphones can be compared."""
        low, high = (round(hz / self._bin_hz) for hz in _TELLING_HZ)
        return by_bin[low:high]

    def blocked_db(self, measured: Complex) -> float:
        """How much of this sound it takes for the machine's: the first microphone over what is left."""
        ratios = (measured[:, 0, 0].real + TINY) / (np.abs(self._elsewhere(measured)) + TINY)
        return float(10 * np.log10(self._telling(ratios)).mean())

    def _elsewhere(self, measured: Complex) -> Doubles:
        """(bins,): the power that is left in the reference, or else the array, with the machine blocked."""
        if self.layout.reference is not None:
            return power_of(measured, self._blocking())
        powers, shared = np.einsum("fcc->fc", measured).real, shared_with(measured, self.weights)
        beam = (self.weights * shared).sum(axis=1, keepdims=True).real
        left = powers - 2 * (self.steering.conj() * shared).real + np.abs(self.steering) ** 2 * beam
        return np.asarray(left.mean(axis=1), float)

    def _presence_db(self, measured: Complex) -> float:
        """Mostly how much of the sound comes from one place nearby, and a little how loud it is."""
        heard = self._telling(measured)
        powers = np.einsum("fcc->fc", heard).real.astype(float) + TINY
        if self.layout.reference is None:
            diffuse = 1 - np.square(np.abs(heard), dtype=float).sum(axis=(1, 2)) / powers.sum(axis=1) ** 2
        else:
            diffuse = powers[:, -1] / powers[:, 0]
        direct_db = -10 * np.log10(np.maximum(diffuse, 10 ** (USUAL_LEAK_DB / 10))).mean()
        return float(direct_db + LEVEL_WEIGHT * self.level_db(measured))

    def level_db(self, measured: Complex) -> float:
        """Of the first microphone."""
        return float(10 * np.log10(self._telling(measured)[:, 0, 0].real.mean(dtype=float) + TINY))

    def _blocking(self) -> Complex:
        """The weights that give the reference without the machine's sound."""
        weights = -self.steering[:, -1:] * self.weights
        weights[:, -1] = 1
        return weights * np.float32(10 ** (max(0, FAINTEST_LEAK_DB - self.leak_db) / 20))

    def _cancelling(self, measured: Complex) -> Complex:
        """The beam, less the part of it that the blocked reference predicts in this window."""
        blocking = self._blocking()
        shared = (self.weights * shared_with(measured, blocking)).sum(axis=1)
        gains = shared / (power_of(measured, blocking) + CAUTION * power_of(measured, self.weights) + TINY)
        return np.asarray(self.weights - gains[:, None] * blocking, np.complex64)

    def _sound(self, window: Window) -> tuple[Array, NDArray[np.int64]]:
        """The window's channels at this rate, and the rows among them that are the layout's."""
        rows = np.array(self.layout.channels)
        if window.native_rate_hz == self.rate_hz:
            return window.channels, rows
        resampled = [soxr.resample(window.channels[row], window.native_rate_hz, self.rate_hz) for row in rows]
        return np.array(resampled), np.arange(len(rows))

    @property
    def _bin_hz(self) -> float:
        return self.rate_hz / (2 * (len(self.weights) - 1))

    @property
    def _edges_hz(self) -> Doubles:
        """Of bands like those of the common features, carried on as far as the rate allows."""
        low, knee = BANDS.low_hz + BANDS.knee_hz, BANDS.knee_hz
        step = ((BANDS.high_hz + knee) / low) ** (1 / BANDS.bands)
        edges_hz = low * step ** np.arange(DIRECTIONS[1] + 1) - knee
        return np.asarray(edges_hz[edges_hz <= 0.451 * self.rate_hz])

    def _bands(self, powers: Doubles) -> Array:
        """(..., bins) as (..., bands) in dB."""
        edges = np.round(self._edges_hz / self._bin_hz).astype(int)
        means = np.add.reduceat(powers, edges, axis=-1)[..., :-1] / np.maximum(np.diff(edges), 1)
        # Far under the loudest band there is only rounding.
        return np.asarray(10 * np.log10(np.maximum(means, 1e-8 * means.max() + TINY)), np.float32)
