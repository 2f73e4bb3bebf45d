"""A unit's recording, encoded as it arrives so that keeping it does not delay the verdict."""

import io
import re

import numpy as np
import soundfile

from edgeasd.audio.live.recording import FLAC_CHANNELS
from edgeasd.audio.window import Array


def file_stem(serial: str) -> str:
    """As much of a serial number as is safe in a file's name."""
    return re.sub(r"[^A-Za-z0-9_-]+|^-", "_", serial)[:40]


class Clip:
    """Every channel at the source's own rate, so that `check` and `train --bad` can take the file."""

    def __init__(self, rate_hz: int, channels: int) -> None:
        self.suffix = "flac" if channels <= FLAC_CHANNELS else "wav"
        self._data = io.BytesIO()
        self._file = soundfile.SoundFile(self._data, "w", rate_hz, channels, "PCM_24", format=self.suffix)

    def add(self, samples: Array) -> None:
        self._file.write(np.nan_to_num(samples).clip(-1, 1))

    def finish(self) -> bytes:
        self._file.close()
        return self._data.getvalue()
