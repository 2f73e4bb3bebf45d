import subprocess
import sys
from types import SimpleNamespace

import pytest

from edgeasd.audio.live.microphone import Device, choose, open_stream, unbroken_blocks
from edgeasd.errors import EdgeasdError

USB = Device(0, "USB PnP Sound Device: Audio (hw:1,0)", 1, 44_100, False, "hw:CARD=Device,DEV=0")
TWIN = Device(1, "USB PnP Sound Device: Audio (hw:2,0)", 1, 44_100, False, "hw:CARD=Device_1,DEV=0")
DEFAULT = Device(2, "default", 32, 44_100, True, None)
VIRTUAL = Device(3, "vmic2", 32, 44_100, False, None)


@pytest.mark.parametrize(
    ("devices", "name", "expected"),
    [
        ([DEFAULT, USB], None, USB),
        ([DEFAULT, VIRTUAL], None, DEFAULT),
        ([DEFAULT, USB], "usb pnp", USB),
        ([USB, TWIN], "hw:CARD=Device", USB),
        ([USB, TWIN], "plughw:CARD=Device_1,DEV=0", TWIN),
        ([USB, TWIN], "hw:2,0", TWIN),
    ],
)
def test_choosing(devices, name, expected):
    assert choose(devices, name) is expected


@pytest.mark.parametrize(
    ("devices", "name", "cause"),
    [
        ([USB, TWIN], None, "several microphones"),
        ([USB, TWIN], "USB", "several microphones"),
        ([TWIN, DEFAULT], "hw:CARD=Device", "no microphone called"),
        ([VIRTUAL, DEFAULT], "vmic", "no microphone called"),
        ([USB], "1", "no microphone called"),
        ([], None, "no microphone is plugged in"),
    ],
)
def test_another_microphone_is_never_taken_instead(devices, name, cause):
    with pytest.raises(EdgeasdError, match=cause):
        choose(devices, name)


def test_a_device_that_refuses_a_rate_is_opened_at_its_own():
    def stream(rate, *_):
        if rate != 44_100:
            raise LookupError("Error opening RawInputStream: Invalid sample rate")
        return rate

    portaudio = SimpleNamespace(RawInputStream=stream, PortAudioError=LookupError)
    assert open_stream(portaudio, USB, None, 1) == 44_100
    with pytest.raises(EdgeasdError, match="at 16000 Hz: Invalid sample rate"):
        open_stream(portaudio, USB, 16_000, 1)


def test_the_child_imports_no_numpy():
    code = "import sys, sounddevice, edgeasd.audio.live.microphone; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_block_before_an_overrun_is_dropped_too():
    reads = iter([(b"a", False), (b"broken", False), (b"c", True), (b"d", False), (b"e", False)])
    blocks = unbroken_blocks(SimpleNamespace(read=lambda _: next(reads), blocksize=1))
    assert [next(blocks) for _ in range(3)] == [b"a", None, b"d"]
