"""ToyADMOS ships machines and factory noise apart. Clips are mixed as in Tanveer (2020), section 4.1."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeasd.audio.files import display_name, duration_s, read_blocks
from edgeasd.audio.framing import Framing, windows
from edgeasd.audio.window import Array, Block, Window
from edgeasd.errors import EdgeasdError
from edgeasd.lab.datasets import Clip

BOOST = 10 ** (10 / 20)
NOISE_FOLDER = "EnvironmentalNoise_CNT"
_LABELS = {"NormalSound_IND": False, "AnomalousSound_IND": True}
_CHANNEL = re.compile(r"_ch(\d)")


@dataclass(frozen=True)
class MixedClip(Clip):
    """The sum of some microphones, each in a file of its own, with a stretch of noise added."""

    channels: tuple[Path, ...] = ()
    noise: tuple[Path, ...] = ()
    gain: float = 1.0
    noise_gain: float = 1.0

    def windows(self, framing: Framing) -> Iterator[Window]:
        name = display_name(self.path)
        sound, rate_hz = _summed(self.channels)
        length_s = len(sound) / rate_hz
        spare_s = max(0.0, duration_s(self.noise[0]) - length_s)
        start_s = np.random.default_rng(_seed(self.path)).uniform(0, spare_s)
        noise, noise_rate_hz = _summed(self.noise, start_s, len(sound))
        if noise_rate_hz != rate_hz or len(noise) < len(sound):
            raise EdgeasdError(f"{display_name(self.noise[0])}: shorter than {name}, or at another rate")
        if length_s < framing.window_s:
            raise EdgeasdError(
                f"{name}: too short: {length_s:.4g} s, and one window is {framing.window_s:g} s"
            )
        mixed = self.gain * sound + self.noise_gain * noise
        return windows([Block(mixed[:, None], rate_hz, 0)], framing, name)


def _seed(path: Path) -> int:
    """A clip gets the same noise in every run, wherever the data set is kept."""
    return zlib.crc32(display_name(path).rpartition("/")[2].encode())


def _summed(channels: Sequence[Path], start_s: float = 0.0, frames: int | None = None) -> tuple[Array, int]:
    tracks, rate_hz = [], 0
    for path in channels:
        blocks: list[Array] = []
        for block in read_blocks(path, start_s):
            rate_hz = block.rate_hz
            blocks.append(block.samples[:, 0])
            if frames and sum(map(len, blocks)) >= frames:
                break
        tracks.append(np.concatenate(blocks)[:frames])
    shortest = min(map(len, tracks))
    return np.sum([track[:shortest] for track in tracks], axis=0), rate_hz


def _takes(files: Iterable[Path], every_channel: bool) -> list[tuple[Path, ...]]:
    """The files of each recording. Their names differ in the channel and in a leading serial number."""
    takes = defaultdict(list)
    for path in files:
        if (channel := _CHANNEL.search(path.name)) and (every_channel or channel[1] == "1"):
            takes[_CHANNEL.sub("", path.name).lstrip("0123456789")].append(path)
    return [tuple(paths) for paths in takes.values()]


def mixed_clips(files: Iterable[Path]) -> Iterator[tuple[Path, MixedClip]]:
    """Each whole run of a toy among the files, with the folder of its case."""
    by_folder = defaultdict(list)
    for path in files:
        by_folder[path.parent].append(path)
    for folder, paths in by_folder.items():
        if folder.name not in _LABELS:
            continue
        case, toy = folder.parent, folder.parent.parent
        moving = "ToyTrain" in paths[0].name
        noises = _takes(sorted((toy / NOISE_FOLDER).glob("[!.]*")), moving)
        if "ToyCar" not in paths[0].name:
            noises = [take for take in noises if case.name in take[0].name]
        if not noises:
            raise EdgeasdError(
                f"{display_name(toy / NOISE_FOLDER)}: no noise for {case.name}; unpack this folder too"
            )
        gains = (BOOST, 1.0) if moving else (1.0, BOOST)
        for take in _takes(paths, moving):
            noise = noises[_seed(take[0]) % len(noises)]
            yield case, MixedClip(take[0], _LABELS[folder.name], "", take, noise, *gains)
