"""Decoding compressed sound, and whatever comes through a pipe, with PyAV.

libsndfile stops early, without an error, in an MP3 with no length header and in joined MP3 or Ogg files.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.errors import EdgeasdError

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

MAGIC = re.compile(rb"OggS|ID3|\xff[\xe0-\xff]|....ftyp|\x1aE\xdf\xa3|#!AMR|0&\xb2u", re.DOTALL)
"""How Ogg, MP3, AAC, MP4, WebM, AMR and WMA files begin."""
# No playlist formats, which would have FFmpeg open other files and addresses.
FORMATS = "ogg,mp3,aac,mov,matroska,amr,asf,flac,wav,w64,aiff,au,caf"
MAX_BAD_PACKETS = 8
"""This many in a row are skipped, because the tags between joined files make a bad packet or two."""
VORBIS_ORDERS = {
    "3.0": [0, 2, 1],
    "5.0": [0, 2, 1, 3, 4],
    "5.1": [0, 2, 1, 4, 5, 3],
    "6.1": [0, 2, 1, 5, 6, 4, 3],
    "7.1": [0, 2, 1, 6, 7, 4, 5, 3],
}
"""By layout: where FFmpeg's decoder puts each channel of a Vorbis or Opus stream."""


@contextmanager
def _opened(file: BinaryIO) -> Iterator["InputContainer"]:
    import av

    try:
        with av.open(file, "r", options={"format_whitelist": FORMATS}) as container:
            if not container.streams.audio:
                raise EdgeasdError("the file holds no sound")
            yield container
    except av.FFmpegError as error:
        raise EdgeasdError(f"not a readable audio file ({error.strerror})") from error


def describe(file: BinaryIO) -> tuple[float, int, int, str]:
    """The seconds that it claims, which may be a guess, and its rate, channels and codec."""
    with _opened(file) as container:
        codec = container.streams.audio[0].codec_context
        return (container.duration or 0) / 1e6, codec.sample_rate, codec.layout.nb_channels, codec.name


def _samples(frame: "AudioFrame") -> Array:
    """PyAV's converter starts threads, and a forked worker that frees it would wait for them for ever."""
    raw = frame.to_ndarray()
    raw = raw.T if frame.format.is_planar else raw.reshape(frame.samples, -1)
    if raw.dtype.kind == "f":
        return np.asarray(raw, np.float32)
    full_scale = 2.0 ** (8 * raw.itemsize - 1)
    return np.asarray(raw / full_scale - (raw.dtype.kind == "u"), np.float32)


def _written_order(container: "InputContainer") -> list[int] | slice:
    """Which of the decoded channels to take, so that they are in the order in which they were recorded.

    Ogg has its own order for surround sound. FFmpeg and opusenc change to it as they write, and the decoder
    changes back. libsndfile does not change to it. It signs a Vorbis file, and leaves an Opus file unsigned.
    """
    stream = container.streams.audio[0]
    codec, tags = stream.codec_context, {key.lower(): text for key, text in stream.metadata.items()}
    encoder = tags.get("encoder", "libsndfile" if codec.name == "opus" else "")
    if container.format.name == "ogg" and codec.name in ("vorbis", "opus") and "libsndfile" in encoder:
        return VORBIS_ORDERS.get(codec.layout.name, slice(None))
    return slice(None)


def _frames(container: "InputContainer") -> Iterator[tuple[Array, int]]:
    import av

    stream, bad, form = container.streams.audio[0], 0, None
    stream.codec_context.thread_count = 1
    order = _written_order(container)
    for packet in container.demux(stream):
        try:
            frames, bad = packet.decode(), 0
        except av.InvalidDataError:
            if (bad := bad + 1) > MAX_BAD_PACKETS:
                raise
            continue
        for frame in frames:
            channels = frame.layout.nb_channels
            if (form := form or (frame.sample_rate, channels)) != (frame.sample_rate, channels):
                raise EdgeasdError("it joins recordings of different rates or channels; give them one by one")
            yield _samples(frame)[:, order], frame.sample_rate


def decode(file: BinaryIO, block_samples: int) -> Iterator[tuple[Array, int]]:
    """Samples of shape (frames, channels) and their rate, about `block_samples` at a time."""
    with _opened(file) as container:
        pieces: list[Array] = []
        size = rate_hz = 0
        for samples, rate_hz in _frames(container):
            pieces.append(samples)
            if (size := size + samples.size) >= block_samples:
                yield np.concatenate(pieces), rate_hz
                pieces, size = [], 0
        if pieces:
            yield np.concatenate(pieces), rate_hz
