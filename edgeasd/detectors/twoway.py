"""Copy detection in both directions, judged by the worst frames."""

from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from edgeasd.audio.window import Array
from edgeasd.detectors.base import Examples, Score, Scorer, State
from edgeasd.detectors.geometry import cover, nearest_others
from edgeasd.detectors.spaced import AROUND, Spaced, spacings
from edgeasd.features.base import Shape
from edgeasd.features.nearest import Templates


class TwoWayCopy(Spaced):
    """Is there a normal window that holds a copy of each frame, and no frame without a copy here?

    One direction hears a sound that is new, and the other a sound that has gone missing, so the
    score needs no sign. Frames are in dB, and should be few: see the feature `peaks`.
    """

    takes: ClassVar[Shape] = "frames"

    kind: Literal["copy-two-way"] = "copy-two-way"
    templates: int = Field(96, ge=4, le=1024)

    def fit(self, examples: Examples) -> State:
        outlines = np.stack([np.concatenate([v.mean(axis=0), v.max(axis=0)]) for v in examples.values])
        chosen = cover(outlines, self.templates)
        frames = np.stack([examples.values[i] for i in chosen])
        centre = frames.mean(axis=(0, 1))
        steps = frames - frames[nearest_others(outlines[chosen], AROUND)[0]].mean(axis=(1, 2))[:, None]
        scale = np.sqrt(np.square(steps).mean(axis=(0, 1)) + self.tolerances_db(len(centre)) ** 2)
        frames = (frames - centre) / scale
        packed = Templates(frames)
        found = [packed.nearest(query) for query in frames]
        new = np.stack(
            [_misfits(query, frames, index) for query, (index, _) in zip(frames, found, strict=True)]
        )
        missing = np.stack([distances for _, distances in found]).max(axis=2).T
        distances = np.sort(self._distance(new.max(axis=2), missing, scale), axis=1)[:, 1 : AROUND + 1]
        return State({"frames": frames, "centre": centre, "scale": scale, "spacings": spacings(distances)})

    def load(self, state: State, machine: str = "") -> Scorer:
        frames, centre, scale, apart = (state.arrays[k] for k in ("frames", "centre", "scale", "spacings"))
        packed = Templates(frames)
        every_frame = frames.reshape(-1, frames.shape[2])
        count = self.averaged(len(frames))

        def score(x: Array) -> Score:
            query = (x - centre) / scale
            new = _misfits(query, frames, packed.nearest(query)[0])
            missing = Templates(query[None], use_bytes=False).nearest(every_frame)[1].reshape(len(frames), -1)
            ratios = self._distance(new.max(axis=1), missing.max(axis=1), scale) / apart
            return Score(float(np.log(np.sort(ratios)[:count].mean())), new.min(axis=0))

        return score

    def _distance(self, new: Array, missing: Array, scale: Array) -> Array:
        return np.asarray(np.sqrt(new**2 + missing**2 + np.square(self.tolerance_db / scale).sum()))


def _misfits(query: Array, frames: Array, nearest: NDArray[np.int32]) -> Array:
    """(templates, T): each frame's distance from its copy by fourth powers, so that a few bands can tell.

    It is scaled to equal the Euclidean distance when the difference is Gaussian noise.
    """
    gaps = frames[np.arange(len(frames))[:, None], nearest]
    gaps -= query
    gaps *= gaps
    return np.asarray(np.sqrt(np.sqrt(np.einsum("ntd,ntd->nt", gaps, gaps) * (query.shape[1] / 3))))
