"""`edgeasd collect`: recording units to train on, with the same timing as the station that will test them."""

import logging
import threading
from itertools import count
from pathlib import Path

from edgeasd.audio.framing import Framer, Framing
from edgeasd.audio.live.settings import AudioSettings
from edgeasd.audio.window import Array, Block, Window
from edgeasd.disk import write_atomically
from edgeasd.errors import EdgeasdError
from edgeasd.service.station.clip import file_stem
from edgeasd.service.station.microphone import Microphone
from edgeasd.service.station.take import Take
from edgeasd.service.station.triggers import Trigger, Triggers

TICK_S = 0.25

log = logging.getLogger(__name__)


class _CheckedTake(Take):
    def __init__(self, trigger: Trigger, seconds: float, settings: AudioSettings) -> None:
        super().__init__(trigger, seconds, keep_clip=True)
        extra = settings.layout.channels if settings.layout else ()
        self._framer = Framer(Framing(seconds, channel=settings.channel, extra_channels=extra), self.serial)

    def hear(self, samples: Array) -> None:
        for window in self._framer.push(Block(samples, self.rate_hz, self.frames)):
            if isinstance(window, Window) and window.fault:
                self.deafen(window.fault)


class Collector:
    def __init__(self, folder: Path, seconds: float, settings: AudioSettings, scanner: int) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise EdgeasdError(f"{folder}: cannot make this folder: {error.strerror}") from error
        self._folder, self._seconds, self._settings, self._scanner = folder, seconds, settings, scanner
        self._microphone, self._stopping = Microphone(settings), threading.Event()
        self.triggers = Triggers(self._microphone.capture)
        self._saved = 0

    def run(self) -> None:
        self._microphone.open(self._stopping)
        self.triggers.read_lines(self._scanner)
        log.info("ready for a serial number; recordings in %s", self._folder)
        take: Take | None = None
        while not self._stopping.is_set() and (take or not self.triggers.exhausted):
            block = self._microphone.next_block(TICK_S)
            for trigger in self.triggers.take():
                if take:
                    log.warning("%s: not saved. %s", trigger.serial, take.interrupt(trigger))
                else:
                    take = _CheckedTake(trigger, self._seconds, self._settings)
                    self._microphone.begin(take, trigger)
            if take and self._microphone.record(take, block):
                self._save(take)
                take = None

    def _save(self, take: Take) -> None:
        if take.spoiled or not take.clip:
            log.warning("%s: not saved. %s", take.serial, take.spoiled and take.spoiled[1])
            return
        stem, suffix = file_stem(take.serial), take.clip.suffix
        names = (f"{stem}{f'.{again}' * (again > 1)}.{suffix}" for again in count(1))
        path = next(path for name in names if not (path := self._folder / name).exists())
        try:
            write_atomically(path, take.clip.finish())
        except OSError as error:
            raise EdgeasdError(f"{path}: cannot be written: {error.strerror}") from error
        self._saved += 1
        log.info("%s: saved as %s, which makes %d", take.serial, path, self._saved)

    def stop(self) -> None:
        self._stopping.set()
        self._microphone.capture.ring.wake()

    def close(self) -> None:
        self._microphone.capture.stop()
