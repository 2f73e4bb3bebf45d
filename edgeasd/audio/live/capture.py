"""The capture thread: it runs a microphone or a command, fills the ring, and starts it again for ever."""

import fcntl
import json
import logging
import os
import re
import select
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import PurePath

from edgeasd.audio import child
from edgeasd.audio.live import microphone
from edgeasd.audio.live.pcm import Decoder
from edgeasd.audio.live.rate_check import RateCheck
from edgeasd.audio.live.redaction import Redactor
from edgeasd.audio.live.ring import Ring
from edgeasd.audio.live.settings import AudioSettings
from edgeasd.audio.live.taps import Taps
from edgeasd.audio.window import Array, Block
from edgeasd.errors import EdgeasdError

PIPE_BYTES = 1 << 20
READ_BYTES = 1 << 18
GATHER_S = 0.25
START_S = 10.0
RETRY_S = 3.0
CARD_TOLERANCE, COMMAND_TOLERANCE = 0.05, 0.15
"""Of the sample rate. The first tells 44.1 from 48 kHz; a program keeps time less well than a card."""
_OVERRUN = re.compile(r"overrun|\bxrun", re.IGNORECASE)

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())  # `doctor` and `record` set up no log, and report `problem` themselves


class Capture:
    """Life is judged by frames arriving. Lost sound shows in the ring as a jump in position."""

    def __init__(self, settings: AudioSettings, prompt: bool = False) -> None:
        """With `prompt`, sound is passed on within hundredths of a second, at the cost of more wake-ups."""
        self._prompt = prompt
        self.ring = Ring(settings.buffer_s)
        self.taps = Taps(self.why_silent)
        self.rate = RateCheck(COMMAND_TOLERANCE if settings.command else CARD_TOLERANCE)
        self._redact = Redactor(settings.command or ())
        self.source = self._redact(settings.device or "microphone")
        if settings.command:
            self.source = self._redact(PurePath(settings.command[0].partition("://")[0]).name)
        self.problem: str | None = None
        """Why the last attempt ended, until sound arrives again."""
        self.restarts = 0
        self._settings = settings
        self._overruns = 0
        self._least_channels = max(settings.used_channels) + 1
        self._channels = 0
        self._identity: str | None = None
        self._position = 0
        self._heard_at = time.monotonic()
        self._broken = False
        self._child: subprocess.Popen[bytes] | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="capture", daemon=True)

    @property
    def overruns(self) -> int:
        return self._overruns + self.ring.overruns

    @property
    def position(self) -> int:
        """Of the next frame that will arrive, unless sound is lost first."""
        return self._position

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self._heard_at

    def why_silent(self) -> str | None:
        """Why no sound is to be expected; None while it may yet come."""
        waited = time.monotonic() - self._heard_at > max(START_S, self._settings.timeout_s)
        return self.problem or (f"no sound arrives from '{self.source}'" if waited else None)

    def need_channels(self, count: int) -> None:
        """Open the microphone with at least this many, if it has them and the settings leave it open."""
        if count > self._least_channels:
            self._least_channels = count
            if count > self._channels and not (self._settings.command or self._settings.channels):
                self.reopen()

    def start(self) -> None:
        self._thread.start()

    def reopen(self) -> None:
        if process := self._child:
            child.kill(process)

    def stop(self) -> None:
        self._stopping.set()
        self.ring.close()
        self.reopen()
        if self._thread.is_alive():
            self._thread.join(child.REAP_S)

    def _command(self) -> list[str]:
        s = self._settings
        wanted = json.dumps(
            [s.device, s.rate_hz, s.channels, self._least_channels, self._identity, self._prompt]
        )
        return list(s.command or child.module_command(microphone.__name__, wanted))

    def _run(self) -> None:
        while True:
            try:
                self._child = child.spawn(self._command())
                self._read(self._child)
            except (EdgeasdError, OSError, ValueError) as error:
                if str(error) != self.problem and not self._stopping.is_set():
                    log.warning("%s", error)
                self.problem = str(error)
            if process := self._child:
                child.kill(process)
                self._child = None
                for pipe in filter(None, (process.stdout, process.stderr)):
                    pipe.close()
            self._broken = self._position > 0
            if self._stopping.wait(min(RETRY_S, self._settings.timeout_s / 3)):
                return
            self.restarts += 1

    def _read(self, process: "subprocess.Popen[bytes]") -> None:
        """Returns only to stop."""
        assert process.stdout and process.stderr
        sound, notes = process.stdout.fileno(), process.stderr.fileno()
        with suppress(OSError):  # an unprivileged user's pipes have a quota
            fcntl.fcntl(sound, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        decoder, pipes = Decoder(self._settings), [notes, sound]
        said, unfinished, identity = "", "", None
        deadline = time.monotonic() + max(START_S, self._settings.timeout_s)
        while not self._stopping.is_set():
            ready = select.select(pipes, [], [], max(0, deadline - time.monotonic()))[0]
            overran = False
            if notes in ready:
                if not (text := os.read(notes, 1 << 16).decode(errors="replace")):
                    pipes.remove(notes)
                *lines, unfinished = re.split(r"[\r\n]", unfinished[-1000:] + (text or "\n"))
                for line in filter(str.strip, lines):
                    if not self._settings.command and line.startswith(microphone.OPENED):
                        self.source, identity = json.loads(line.removeprefix(microphone.OPENED))
                        said = ""
                    elif _OVERRUN.search(line):
                        overran = True
                    else:
                        said = self._redact(line.strip()[:2_000])[:300]
            if overran:
                self._overruns += 1
                self._broken = True
            if sound not in ready:
                if time.monotonic() > deadline:
                    raise EdgeasdError(f"no sound arrives from '{self.source}'")
                continue
            if not (data := os.read(sound, PIPE_BYTES if overran else READ_BYTES)):
                if (
                    notes in pipes
                    and select.select([notes], [], [], GATHER_S)[0]
                    and time.monotonic() < deadline
                ):
                    continue  # its last words are still to be read
                if said and not self._settings.command:
                    raise EdgeasdError(said)
                raise EdgeasdError(f"'{self.source}' has ended" + f": {said}" * bool(said))
            samples = decoder.decode(data)
            # After an overrun the break lies somewhere in what was waiting, so that goes too.
            if len(samples) and not overran:
                # From its first sound on, no other microphone will do. A sound server's dummy gives zeros.
                if identity != self._identity and samples.any():
                    self._identity = identity
                self._deliver(samples, decoder.rate_hz)
                deadline = self._heard_at + self._settings.timeout_s
                small = len(samples) < GATHER_S * decoder.rate_hz and len(data) < READ_BYTES / 8
                if small and not self._prompt:
                    self._stopping.wait(GATHER_S)  # ffmpeg's small writes would wake the scoring loop often

    def _deliver(self, samples: Array, rate_hz: int) -> None:
        now = time.monotonic()
        if self._broken:
            self._position += max(1, round((now - self._heard_at) * rate_hz) - len(samples))
            self.rate.restart()
        block = Block(samples, rate_hz, self._position)
        self.taps.put(block)
        held_back = self.ring.put(block, wait=bool(self._settings.command))
        self.rate.note(now, len(samples), rate_hz, held_back)
        self._position += len(samples)
        self._channels = samples.shape[1]
        self._heard_at, self._broken, self.problem = time.monotonic(), False, None
