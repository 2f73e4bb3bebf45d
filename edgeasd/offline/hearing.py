"""Observing a source whose blocks are handed over one at a time, as a file's would be observed."""

from collections.abc import Iterable, Iterator

from edgeasd.audio.framing import Framer
from edgeasd.audio.recovery import Recovery
from edgeasd.audio.window import Array, Block, Window
from edgeasd.diagnosis.observation import Deafness, Observation, is_deafness
from edgeasd.offline.replay import Replay


class Hearing:
    def __init__(self, player: Replay, name: str, rate_hz: int, kept: list[Window] | None = None) -> None:
        """Each window is also added to `kept`, if that is given."""
        self.frames, self.rate_hz = 0, rate_hz
        self._observer, self._framer = player.observer(), Framer(player.framing, name)
        self._recovery = Recovery(is_deafness)
        self._kept = kept

    def feed(self, samples: Array) -> list[Observation | Deafness]:
        """Of the windows that these (frames, channels) complete."""
        block = Block(samples, self.rate_hz, self.frames)
        self.frames += len(samples)
        return [*self._observe(each for each in self._framer.push(block) if isinstance(each, Window))]

    def finish(self) -> list[Observation | Deafness]:
        return [*self._observe(self._framer.finish()), *self._recovery.release()]

    def _observe(self, windows: Iterable[Window]) -> Iterator[Observation | Deafness]:
        for window in windows:
            if self._kept is not None:
                self._kept.append(window)
            yield from self._recovery.add(self._observer(window), window.adds_s)
