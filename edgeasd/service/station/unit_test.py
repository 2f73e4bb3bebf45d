"""One test: the sound that follows a trigger, judged as it arrives and as `check` would judge it."""

import numpy as np

from edgeasd.audio.window import Array, Block, Window
from edgeasd.diagnosis.observation import Deafness, Observation
from edgeasd.events.verdicts import FileVerdict
from edgeasd.offline.hearing import Hearing
from edgeasd.offline.replay import Replay
from edgeasd.service.station.take import Take
from edgeasd.service.station.triggers import Trigger

WARM_RATE_HZ = 48_000


def unusable(serial: str, condition: str, reason: str, duration_s: float = 0.0) -> FileVerdict:
    return FileVerdict(
        file=serial,
        verdict="unusable",
        condition=condition,
        conditions=["microphone"] if condition == "microphone" else [],
        reason=reason,
        score=None,
        threshold=None,
        offset_s=None,
        duration_s=duration_s,
        windows=0,
        windows_over=0,
    )


class UnitTest(Take):
    def __init__(self, trigger: Trigger, player: Replay, seconds: float, keep_clip: bool) -> None:
        super().__init__(trigger, seconds, keep_clip)
        self.windows: list[Window] = []
        self._player = player
        self._hearing: Hearing | None = None
        self._seen: list[Observation | Deafness] = []

    def hear(self, samples: Array) -> None:
        self._hearing = self._hearing or Hearing(self._player, self.serial, self.rate_hz, self.windows)
        self._seen += self._hearing.feed(samples)

    def verdict(self) -> FileVerdict:
        """Call once, when it has ended."""
        if self.spoiled:
            return unusable(self.serial, *self.spoiled, self.frames / max(self.rate_hz, 1))
        assert self._hearing
        if not (seen := [*self._seen, *self._hearing.finish()]):
            reason = f"The model needs {self._player.model.recipe.window_s:g} s; raise --seconds."
            return unusable(self.serial, "short", reason, self._seconds)
        return self._player.verdict((self.serial, seen))


def warm_up(player: Replay) -> None:
    """Judge some noise, so that the first unit does not wait for code to be loaded."""
    seconds = player.model.recipe.window_s
    shape = (round(seconds * WARM_RATE_HZ), player.framing.needed_channels)
    test = UnitTest(Trigger("", False, 0, 0.0), player, seconds, keep_clip=False)
    test.add(Block(0.05 * np.random.default_rng(0).standard_normal(shape, np.float32), WARM_RATE_HZ, 0))
    test.verdict()
