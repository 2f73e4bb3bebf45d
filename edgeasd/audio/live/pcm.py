"""Samples from the bytes of a pipe, however they are split."""

import io
import struct

import numpy as np
import soundfile

from edgeasd.audio.live.settings import AudioSettings
from edgeasd.audio.window import Array
from edgeasd.errors import EdgeasdError

MAX_HEADER_BYTES = 64 * 1024
_RAW = {"u8": (1, 8), "s16le": (1, 16), "s24le": (1, 24), "s32le": (1, 32), "f32le": (3, 32)}
_SUBTYPES = {(1, 8): "PCM_U8", (1, 16): "PCM_16", (1, 24): "PCM_24", (1, 32): "PCM_32"}
_SUBTYPES |= {(3, 32): "FLOAT", (3, 64): "DOUBLE"}
_EXTENSIBLE = 0xFFFE


class Decoder:
    """Reads a WAV header itself, since libsndfile would stop at the length that a recorder made up."""

    def __init__(self, settings: AudioSettings) -> None:
        self.rate_hz = 0
        self._pending = b""
        self._channels = self._frame_bytes = 0
        self._subtype = ""
        self._started = bool(settings.format)
        if settings.format:
            self._set_format(*_RAW[settings.format], settings.channels or 0, settings.rate_hz or 0)

    def _set_format(self, tag: int, bits: int, channels: int, rate_hz: int) -> None:
        if (tag, bits) not in _SUBTYPES or not (0 < channels <= 64 and 0 < rate_hz <= 768_000):
            raise EdgeasdError("the command's WAV is not integer or float PCM of 1 to 64 channels")
        self._subtype, self._channels, self.rate_hz = _SUBTYPES[tag, bits], channels, rate_hz
        self._frame_bytes = channels * bits // 8

    def _read_header(self) -> None:
        data, at = self._pending, 12
        if len(data) >= at and (data[:4] not in (b"RIFF", b"RF64") or data[8:12] != b"WAVE"):
            raise EdgeasdError(
                "the command does not write WAV; for raw samples set audio.format, rate_hz and channels"
            )
        while len(data) >= at + 8:
            kind, size = struct.unpack_from("<4sI", data, at)
            if kind == b"data" and self.rate_hz:
                self._pending, self._started = data[at + 8 :], True
                return
            if kind == b"fmt " and 16 <= size <= len(data) - at - 8:
                tag, channels, rate_hz, _, _, bits = struct.unpack_from("<HHIIHH", data, at + 8)
                if tag == _EXTENSIBLE and size >= 26:
                    (tag,) = struct.unpack_from("<H", data, at + 32)
                self._set_format(tag, bits, channels, rate_hz)
            at += 8 + size + size % 2
        if at > MAX_HEADER_BYTES:
            raise EdgeasdError(f"the command's WAV header is longer than {MAX_HEADER_BYTES // 1024} KB")

    def decode(self, data: bytes) -> Array:
        """The frames that are now whole, as (frames, channels); there may be none."""
        self._pending += data
        if not self._started:
            self._read_header()
        if not self._started or len(self._pending) < self._frame_bytes:
            return np.empty((0, 1), np.float32)
        end = len(self._pending) - len(self._pending) % self._frame_bytes
        whole, self._pending = self._pending[:end], self._pending[end:]
        if self._subtype == "FLOAT":
            return np.frombuffer(whole, "<f4").reshape(-1, self._channels)
        layout = {"samplerate": self.rate_hz, "channels": self._channels, "subtype": self._subtype}
        samples: Array = soundfile.read(
            io.BytesIO(whole), dtype="float32", always_2d=True, format="RAW", endian="LITTLE", **layout
        )[0]
        return samples
