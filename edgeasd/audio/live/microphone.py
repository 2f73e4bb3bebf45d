"""A microphone as a command that writes WAV to a pipe, as arecord does.

PortAudio can hang for good and never refreshes its list of devices, so each attempt is a process
that the daemon can kill. It imports no NumPy, which would double its memory.
"""

import json
import os
import re
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from edgeasd.audio import child
from edgeasd.errors import EdgeasdError

BLOCK_S = 0.5
LATENCY_S = 1.0
PROMPT_BLOCK_S, PROMPT_LATENCY_S = 0.01, 0.08
"""For a test station, whose verdict waits for the last block."""
PREFERRED_RATE_HZ = 48_000
LIST_S = 15.0
ARRAY_INPUTS = 6
"""A card with up to this many inputs is opened whole. One that claims more seldom has them all wired."""
OPENED = "opened: "
"""Starts the line on standard error that says, as JSON, which microphone this really is."""
CARDS = Path("/proc/asound")
_ADDRESS = re.compile(r" \(hw:(\d+),(\d+)\)$")


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    channels: int
    rate_hz: int
    default: bool
    alias: str | None
    """Of a sound card: `hw:CARD=id,DEV=n`, which holds when cards are numbered in another order."""

    @property
    def hardware(self) -> bool:
        return bool(_ADDRESS.search(self.name))

    @property
    def identity(self) -> str:
        return self.alias or _ADDRESS.sub("", self.name)


def _alias(name: str) -> str | None:
    with suppress(OSError):
        if address := _ADDRESS.search(name):
            card = (CARDS / f"card{address[1]}" / "id").read_text().strip()
            return f"hw:CARD={card},DEV={address[2]}"
    return None


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise EdgeasdError("PortAudio is not installed; run: sudo apt install libportaudio2") from error
    return sounddevice


def _inputs() -> list[Device]:
    portaudio = _portaudio()
    return [
        Device(
            found["index"],
            found["name"],
            found["max_input_channels"],
            round(found["default_samplerate"]),
            found["index"] == portaudio.default.device[0],
            _alias(found["name"]),
        )
        for found in portaudio.query_devices()
        if found["max_input_channels"]
    ]


def list_devices() -> list[Device]:
    """The inputs that can be opened now; a card that another program holds is not among them."""
    try:
        done = subprocess.run(child.module_command(__name__), capture_output=True, text=True, timeout=LIST_S)
    except subprocess.TimeoutExpired:
        raise EdgeasdError("the sound system does not answer; restart the sound server") from None
    if done.returncode:
        raise EdgeasdError(done.stderr.strip().rpartition("\n")[2] or "the sound system crashed")
    return [Device(**fields) for fields in json.loads(done.stdout)]


def choose(devices: Sequence[Device], name: str | None) -> Device:
    """The one device that a name means. Only a sound card can be named by a part of its name."""
    cards = [device for device in devices if device.hardware]
    if name is None:
        matches = cards or [device for device in devices if device.default]
    else:
        part = name.casefold().replace("plughw:", "hw:")
        matches = [device for device in devices if device.name == name] or [
            card
            for card in cards
            if (part in card.name.casefold() and not part.isdigit())
            or f"{card.alias},".casefold().startswith(f"{part},")
        ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        names = "; ".join(device.identity for device in matches)
        raise EdgeasdError(f"several microphones fit ({names}); name one with --device or audio.device")
    wanted = f"no microphone called '{name}'" if name else "no microphone"
    raise EdgeasdError(f"{wanted} is plugged in and free; see 'edgeasd devices' and 'edgeasd doctor'")


def open_stream(
    portaudio: Any, device: Device, rate_hz: int | None, channels: int, prompt: bool = False
) -> Any:
    """At a rate that the device takes as it is. Floats keep every bit of a quiet 24-bit microphone."""
    block_s, latency_s = (PROMPT_BLOCK_S, PROMPT_LATENCY_S) if prompt else (BLOCK_S, LATENCY_S)
    for rate in [rate_hz] if rate_hz else [PREFERRED_RATE_HZ, device.rate_hz]:
        try:
            return portaudio.RawInputStream(
                rate, round(rate * block_s), device.index, channels, "float32", latency_s
            )
        except portaudio.PortAudioError as error:
            cause = error.args[0].rpartition(": ")[2]
    raise EdgeasdError(f"'{device.name}' cannot be opened with {channels} channel(s) at {rate} Hz: {cause}")


def _pulse_source() -> str | None:
    """The source that PulseAudio or PipeWire is really feeding this process from, if either does."""

    def pactl(*arguments: str) -> str:
        english = os.environ | {"LC_ALL": "C"}
        return subprocess.run(["pactl", *arguments], capture_output=True, env=english).stdout.decode(
            "latin-1"
        )

    sources = dict(re.findall(r"(?m)^(\d+)\t(\S+)", pactl("list", "short", "sources")))
    for stream in pactl("list", "source-outputs").split("Source Output #"):
        if f'process.id = "{os.getpid()}"' in stream and (source := re.search(r"Source: (\d+)", stream)):
            return str(sources.get(source[1], source[1]))
    return None


def _end_if_moved(source: str) -> None:
    """A sound server moves a stream to another microphone, without a word, when its own goes away."""
    os.environ["LC_ALL"] = "C"
    for line in child.spawn(["pactl", "subscribe"], subprocess.DEVNULL).stdout or ():
        if b"on source" in line and _pulse_source() != source:
            print(f"the sound server took the stream away from '{source}'", file=sys.stderr, flush=True)
            os._exit(1)


def unbroken_blocks(stream: Any) -> Iterator[bytes | None]:
    """None stands for an overrun. PortAudio flags one a read late, so each block waits for the next."""
    waiting = None
    while True:
        data, overflowed = stream.read(stream.blocksize)
        if overflowed:
            yield None
        elif waiting is not None:
            yield waiting
        waiting = None if overflowed else data


def _record(
    name: str | None,
    rate_hz: int | None,
    channels: int | None,
    least_channels: int,
    was: str | None,
    prompt: bool,
) -> None:
    device = choose(_inputs(), name)
    usual = device.channels if device.hardware and device.channels <= ARRAY_INPUTS else 2
    channels = channels or min(device.channels, max(usual, least_channels))
    stream = open_stream(_portaudio(), device, rate_hz, channels, prompt)
    stream.start()
    source = None
    if not device.hardware:
        with suppress(FileNotFoundError):
            source = _pulse_source()
    identity = source or device.identity
    if was not in (None, identity, device.identity):
        raise EdgeasdError(f"'{was}' is gone and '{identity}' is another microphone; restart to accept it")
    if source:
        threading.Thread(target=_end_if_moved, args=(source,), daemon=True).start()
    print(OPENED + json.dumps([device.name, identity]), file=sys.stderr, flush=True)
    rate, endless = round(stream.samplerate), 0xFFFFFFFF
    out = sys.stdout.buffer
    out.write(struct.pack("<4sI8sI", b"RIFF", endless, b"WAVEfmt ", 16))
    out.write(struct.pack("<HHIIHH", 3, channels, rate, 4 * channels * rate, 4 * channels, 32))
    out.write(struct.pack("<4sI", b"data", endless))
    for data in unbroken_blocks(stream):
        if data is None:
            print("overrun", file=sys.stderr, flush=True)
        else:
            out.write(data)
            out.flush()


def _main() -> None:
    try:
        if len(sys.argv) > 1:
            _record(*json.loads(sys.argv[1]))
        print(json.dumps([asdict(device) for device in _inputs()]), flush=True)
    except Exception as error:
        print(error if isinstance(error, EdgeasdError) else f"recording failed: {error}", file=sys.stderr)
        os._exit(1)  # an orderly exit would wait for a dead stream to stop
    os._exit(0)


if __name__ == "__main__":
    _main()
