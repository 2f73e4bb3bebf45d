"""The part of `doctor` that listens: to the microphone itself, or through a daemon that holds it."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edgeasd.audio import checks
from edgeasd.audio.framing import Framing
from edgeasd.audio.live import rate_check
from edgeasd.audio.live.listening import Listening
from edgeasd.audio.live.microphone import CARDS
from edgeasd.audio.live.settings import AudioSettings
from edgeasd.errors import EdgeasdError
from edgeasd.events.health import HealthEvent
from edgeasd.outputs.finding import Finding
from edgeasd.service.live_audio import LiveAudio
from edgeasd.state.control import Control

DEVICES = Path("/dev/snd")
WINDOW_S = 2.0
LISTEN_S = (rate_check.SPANS + 1) * rate_check.SPAN_S
"""Long enough to meet a loop or a drop-out, and to measure the sample rate."""
LOUD_DBFS = -1.0
REMEDIES = {
    checks.ZEROS: "unmute it in alsamixer (F4), check its wiring, or name the live one in audio.channel",
    checks.CLIPS: "lower the gain in alsamixer (F4), or move the microphone away from the machine",
    checks.DROPS_OUT: "try another cable, USB port or power supply",
    "mains hum": "plug the microphone in, check its shield and ground, and keep its cable from power cables",
    "repeats exactly": "unplug the sound card and plug it in again, or reboot",
    "stated sample rate": "set audio.rate_hz and audio.channels to what the source really delivers",
    checks.BEYOND_SCALE: "set audio.format to what the command writes",
    "arrive rotated": "restart the service or reboot; if the array was turned, turn it back or relearn",
    "has no channel": "connect the microphones that it learned from, or correct the channels under audio",
}


@dataclass
class Heard:
    source: str
    listening: Listening | None = None
    fault: str | None = None
    gaps: int = 0


def ask_daemon(control: Control, health: HealthEvent) -> Heard:
    heard = Heard(f"{health.source}, through the running daemon")
    with suppress(EdgeasdError):
        heard.listening = control.listen()
        heard.fault = heard.listening.fault
    if health.state == "microphone_fault":
        heard.fault = health.message
    return heard


def listen(settings: AudioSettings, framing: Framing) -> Heard:
    """To the channels that `framing` names."""
    audio = LiveAudio(settings.model_copy(update={"hop_s": None, "recover_s": 0}))
    audio.set_window(WINDOW_S, framing.learned_channel, framing.extra_channels)
    capture, heard, heard_s = audio.capture, Heard(""), 0.0
    capture.start()
    try:
        deadline = time.monotonic() + settings.timeout_s + 2 * WINDOW_S
        while time.monotonic() < deadline and heard_s < rate_check.PLAYBACK * LISTEN_S:
            for window in audio.listen(0.1):
                if not heard_s:
                    deadline = time.monotonic() + LISTEN_S - WINDOW_S
                heard_s += WINDOW_S
                heard.fault = heard.fault or window.fault
                heard.listening = audio.spectrum()
            if heard.fault or ((capture.problem or capture.rate.measured) and not len(capture.ring)):
                break
        heard.fault = heard.fault or capture.rate.fault or (None if heard_s else audio.why_unheard())
        heard.source, heard.gaps = capture.source, audio.gaps
        return heard
    finally:
        capture.stop()


def findings(heard: Heard, settings: AudioSettings, silence_dbfs: float) -> Iterator[Finding]:
    now = heard.listening
    if heard.fault or not now:
        fault = heard.fault or "no sound arrives"
        usual = (
            "check its wiring and power, or name another in audio.channel" if now else _why_silent(settings)
        )
        remedy = next((remedy for words, remedy in REMEDIES.items() if words in fault), usual)
        yield Finding("microphone", "fail", fault, remedy)
    else:
        rate = f", at {now.rate_hz:,} Hz" if now.rate_hz else ""
        if heard.gaps:
            message = f"{heard.source}{rate}: some sound was lost"
            yield Finding("microphone", "warn", message, REMEDIES[checks.DROPS_OUT])
        else:
            yield Finding("microphone", "ok", f"{heard.source}{rate}")
        yield _level(now, silence_dbfs)
    if now and len(now.channels) > 1:
        for index, channel in enumerate(now.channels):
            state = channel.fault or _in_words(channel.level_dbfs, channel.peak_dbfs)
            message = f"{channel.role or 'not used'}: {state}"
            yield Finding(f"channel {index}", "warn" if channel.fault and channel.role else "ok", message)
    if now and now.processed:
        yield Finding(
            "channels",
            "warn",
            "this looks like a ReSpeaker USB array, whose channels 0 and 5 are not microphones",
            "set 'array: [1, 2, 3, 4]' or 'channel: 1' under 'audio' in config.yaml, and learn again",
        )
    if now and now.suggestion:
        yield Finding("channels", "ok", now.suggestion)


def _in_words(level_dbfs: float, peak_dbfs: float) -> str:
    return f"{level_dbfs:.0f} dBFS, peaks at {peak_dbfs:.0f} dBFS"


def _level(now: Listening, silence_dbfs: float) -> Finding:
    level = _in_words(now.level_dbfs, now.peak_dbfs)
    if now.peak_dbfs > LOUD_DBFS:
        return Finding("level", "warn", f"{level}: it clips", "turn the gain down, or move it further away")
    if now.hiss:
        remedy = "start the machine; if nothing changes, check the microphone's plug and power"
        return Finding("level", "warn", f"{level}: near-silence, and only the sound card's own hiss", remedy)
    if now.level_dbfs <= silence_dbfs:
        remedy = "start the machine, move the microphone closer, or turn the gain up in alsamixer (F4)"
        return Finding("level", "warn", f"{level}: near-silence", remedy)
    return Finding("level", "ok", level)


def _why_silent(settings: AudioSettings) -> str:
    if settings.command:
        return "run audio.command in a shell; it must write WAV, or raw samples as in audio.format"
    for status in sorted(CARDS.glob("card*/pcm*c/sub*/status")):
        with suppress(OSError):
            if owner := re.search(r"owner_pid\s*: (\d+)", status.read_text()):
                program = Path(f"/proc/{owner[1]}/comm").read_text().strip()
                return f"a microphone is busy: {program} (process {owner[1]}) holds it; stop that program"
    if not any(DEVICES.glob("pcm*c")):
        return "the kernel sees no microphone: plug it in, or for I2S add its overlay to config.txt"
    return "give a name from 'edgeasd devices'; a desktop's sound server is out of a service's reach"
