"""Aiming a beamformer while learning: which windows hold the machine, and keeping them until it is aimed.

Features depend on the beam, so the first windows are kept as sound and heard again once there is one.
Each is then heard through a beam that was fitted without it, as every later window is. A held-out
score therefore never profits from a beam that knew its window.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from edgeasd.audio.window import Window
from edgeasd.kernels.beam import Complex
from edgeasd.microphones.beamformer import Beamformer, Pause, Steered

HELD_BYTES = 32e6
"""Eight windows of 10 s from four microphones at 48 kHz."""
LEAST_HELD, MOST_HELD = 6, 48
ENOUGH_WINDOWS = 8
"""With the machine in them. Fewer will do only when learning ends."""
FOLDS = 8
ALIKE_DB = 3
"""Of presence. A window further below the machine's does not help to aim."""
MACHINE_SHARE, MACHINE_S = 0.2, 1_800.0
"""The machine is the sound with the most presence that has been heard for either of these."""
BETTER_DB = 2.0
"""A new beam replaces an old one only if it blocks this much more, since the old one's examples go."""
PAUSE_DB = 6.0
"""A pause is at least this much quieter than the machine."""
_FULL_SCALE = 2**15 - 1


@dataclass(frozen=True, eq=False)
class Held:
    """The channels of a window that the layout names, in 16 bits below their own peak."""

    sound: NDArray[np.int16]
    step: float
    rate_hz: int
    source: str
    offset_s: float
    position: int
    presence_db: float

    def window(self, channels: tuple[int, ...]) -> Window:
        sound = np.zeros((max(channels) + 1, self.sound.shape[1]), np.float32)
        for channel, row in zip(channels, self.sound, strict=True):
            sound[channel] = row * np.float32(self.step)
        return Window.from_native(
            sound, self.rate_hz, channel=channels[0], source=self.source, offset_s=self.offset_s
        )


class Aiming:
    """One machine's. If learning begins while the machine stands, the beam is aimed again once it runs."""

    def __init__(self, beamformer: Beamformer, window_s: float) -> None:
        self.beamformer = beamformer
        self.held: list[Held] = []
        self._window_s = window_s
        self._aimed_db: int | None = None
        """The presence of the sound that the beam was aimed on."""
        self._presences: Counter[int] = Counter()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], window_s: float) -> Self:
        aiming = cls(Beamformer.from_arrays(arrays), window_s)
        aiming._aimed_db = next(iter(arrays["aimed_db"].tolist()), None)
        aiming._presences = Counter(dict(arrays["presences"].tolist()))
        return aiming

    def arrays(self) -> dict[str, NDArray[Any]]:
        """All but the held sound."""
        return self.beamformer.arrays() | {
            "aimed_db": np.array([] if self._aimed_db is None else [self._aimed_db], int),
            "presences": np.array(list(self._presences.items()), int),
        }

    @property
    def least_db(self) -> float:
        """The least presence of a window that holds the machine."""
        return self._machine_db() - ALIKE_DB

    def _machine_db(self) -> int:
        wanted = min(MACHINE_SHARE * self._presences.total(), MACHINE_S / self._window_s)
        ranked = sorted(self._presences, reverse=True)
        return ranked[int(np.searchsorted(np.cumsum([self._presences[db] for db in ranked]), wanted))]

    def _of_machine(self) -> list[Held]:
        least_db = self.least_db if self.held else 0
        return [held for held in self.held if held.presence_db >= least_db]

    def _is_full(self) -> bool:
        size = sum(held.sound.nbytes for held in [*self.held, *self.held[-1:]])
        return len(self.held) >= (LEAST_HELD if size > HELD_BYTES else MOST_HELD)

    def hold(self, window: Window, steered: Steered, position: int) -> bool:
        """Take note of a window of normal sound. True if it is kept, to be heard again."""
        self._presences[round(steered.presence_db)] += 1
        if self._aimed_db is not None and abs(self._machine_db() - self._aimed_db) <= ALIKE_DB:
            self.held.clear()
            return False
        if self._is_full():
            self.held.remove(min(self.held, key=lambda held: held.presence_db))
        rows = [window.channels[channel] for channel in self.beamformer.layout.channels]
        # A power of two, so that sound which was recorded in 16 bits loses nothing.
        step = float(2 ** np.ceil(np.log2(max(np.abs(row).max() for row in rows) / _FULL_SCALE)))
        sound = np.array([np.rint(row / np.float32(step)).astype(np.int16) for row in rows])
        place = window.source, window.offset_s, position
        self.held.append(Held(sound, step, window.native_rate_hz, *place, steered.presence_db))
        return True

    @property
    def due(self) -> bool:
        return self._is_full() and len(self._of_machine()) >= min(ENOUGH_WINDOWS, len(self.held))

    def aim(self) -> Iterator[tuple[int, Window]] | None:
        """Aim on what is held, and give each of those windows again with its position.

        None if the beam stays as it is.
        """
        chosen, old, channels = self._of_machine(), self.beamformer, self.beamformer.layout.channels
        first = self._aimed_db is None
        if len(chosen) < (2 if first else LEAST_HELD):
            chosen = self.held if first and len(self.held) > 1 else []
        if not chosen:
            return None
        held, self.held, self._aimed_db = self.held, [], self._machine_db()
        covariances = np.array([old.covariance(each.window(channels)) for each in chosen])
        new, mean = old.aimed(covariances), covariances.mean(axis=0)
        if not first and old.blocked_db(mean) > new.blocked_db(mean) - BETTER_DB:
            return None
        # The pauses that are no longer held cannot be heard again, so pauses keep the beam that they had.
        pause_db = self.least_db
        pauses = sum(count for db, count in self._presences.items() if db < pause_db)
        if pauses > sum(round(each.presence_db) < pause_db for each in held):
            level_db = float(np.median([old.level_db(each) for each in covariances])) - PAUSE_DB
            new = replace(new, pause=Pause(old, pause_db, level_db))
        self.beamformer = new
        return self._again(held, chosen, covariances)

    def _again(
        self, held: list[Held], chosen: list[Held], covariances: Complex
    ) -> Iterator[tuple[int, Window]]:
        folds = {each: index * FOLDS // len(chosen) for index, each in enumerate(chosen)}
        fold, without = None, self.beamformer
        for each in held:
            if folds.get(each, fold) != fold:
                fold = folds[each]
                without = self.beamformer.aimed(covariances[[folds[other] != fold for other in chosen]])
            beamformer = without if each in folds else self.beamformer
            yield each.position, beamformer(each.window(beamformer.layout.channels))
