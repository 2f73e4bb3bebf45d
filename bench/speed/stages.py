"""Single stages beside their peers, at the papers' sizes, on synthetic sound, whose content does not change
the time.

Contenders take turns, and the median turn counts. Peers prepare their tables outside the timed call where
they can. "Other sizes" is the least ratio at other sizes: 1 and 60 s of sound, or a tenth and ten times each
axis of the search, whose results must be those of `cdist`. There the search's target is 1.
"""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from scipy.spatial.distance import cdist

from bench.parts import beam, peers
from bench.parts.timing import compare
from bench.suite import Figure
from edgeasd.audio.window import Array, Window
from edgeasd.detectors.base import Fitted
from edgeasd.detectors.fisher import Fisher
from edgeasd.detectors.ivector import IVector, statistics_graph
from edgeasd.detectors.mixture import background_model
from edgeasd.features.base import Feature
from edgeasd.features.cepstra import Lfcc, Mfcc, Pscc
from edgeasd.features.mel import LogMel
from edgeasd.features.modulation import Modulation
from edgeasd.features.plp import Plp
from edgeasd.kernels.nearest import Templates
from edgeasd.kernels.tiles import BYTE_DOT
from edgeasd.lab.pump import pump

DURATIONS_S = (10, 1, 60)
PAPER_SHAPE = (1_000, 20, 1_000, 40)
"""Query frames, templates, frames of each template, dimensions."""
FEATURES = {
    "Log-mel": (LogMel(), peers.logmel, 2.5),
    "MFCC": (Mfcc(), peers.mfcc, 2.5),
    "LFCC": (Lfcc(), peers.lfcc, 3),
    "PSCC": (Pscc(), peers.pscc, 3),
    "PLP": (Plp(), peers.plp, 3),
    "Modulation spectrum": (Modulation(), peers.modulation, 15),
}


def compute(spec: Feature, samples: Array) -> Array:
    """On a new window, whose cache is empty."""
    return spec(Window(samples))


def nearest_row(shape: tuple[int, ...], target: float, use_bytes: bool | None = None) -> Figure:
    queries, count, length, dims = shape
    spec = Mfcc(coefficients=dims, bands=max(dims, 40), fft_size=512 if dims < 128 else 2048, normalise=True)

    def frames(number: int, seed: int) -> Array:
        return compute(spec, pump(number / 100 + 0.1, seed))[:number]

    references, query = np.stack([frames(length, seed) for seed in range(count)]), frames(queries, count)
    templates = Templates(references, use_bytes)
    indices, distances = templates.nearest(query)
    for template, index, distance in zip(references[:20], indices, distances, strict=False):
        exact = cdist(query[:1_000], template)
        assert (exact.argmin(1) == index[:1_000]).all(), f"the nearest frames at {shape} are not cdist's"
        np.testing.assert_allclose(exact.min(1), distance[:1_000], 1e-6, 1e-8)
    work = f"Nearest frame, {queries:,} against {count} x {length:,} x {dims}"
    work += ", float32" if use_bytes is False else ""
    return compare(work, lambda: templates.nearest(query), peers.nearest(references, query), target, rounds=3)


def nearest(use_bytes):
    yield nearest_row(PAPER_SHAPE, 2.5 if BYTE_DOT and use_bytes is None else 1.4, use_bytes)
    if use_bytes is None:
        yield nearest_row(tuple(size // 10 for size in PAPER_SHAPE), 1)
        for axis, size in enumerate(PAPER_SHAPE):
            for scaled in (size // 10, size * 10):
                yield nearest_row((*PAPER_SHAPE[:axis], scaled, *PAPER_SHAPE[axis + 1 :]), 1)


def feature(name, spec, peer, target):
    for duration_s in DURATIONS_S:
        samples = pump(duration_s)
        yield compare(f"{name}, {duration_s} s", partial(compute, spec, samples), peer(samples, spec), target)


def fisher_vectors():
    spec, stage = Lfcc(coefficients=30, deltas=2), Fisher()
    mixture = background_model([compute(spec, pump(240, seed=1))], stage.components)
    fisher = stage.load(stage.encoder(mixture))
    for duration_s in DURATIONS_S:
        frames = compute(spec, pump(duration_s))
        work = f"Fisher vector, {len(mixture.weights)} x {frames.shape[1]}, {duration_s} s"
        yield compare(work, partial(fisher, frames), peers.fisher(frames, mixture), 2)


def ivectors():
    spec, stage = Plp(deltas=2), IVector()
    mixture = background_model([compute(spec, pump(240, seed=1))], stage.components)
    # The time does not depend on the matrix's values, so it need not be trained.
    matrix = 0.01 * np.random.default_rng(0).standard_normal(
        (*mixture.means.shape, stage.dimensions), np.float32
    )
    arrays = {"matrix": matrix, "centre": np.zeros(stage.dimensions, np.float32), "spread": np.float32(1)}
    ivector = stage.load(Fitted(arrays, statistics_graph(mixture)))
    for duration_s in DURATIONS_S:
        frames = compute(spec, pump(duration_s))
        work = f"i-vector, {' x '.join(map(str, matrix.shape))}, {duration_s} s"
        yield compare(work, partial(ivector, frames), peers.ivector(frames, mixture, matrix), 2)


def measure(run):
    features = (feature(name, *case) for name, case in FEATURES.items())
    beams = (beam.beam_figure(*case) for case in beam.CASES)
    for sizes in (nearest(None), nearest(False), *features, fisher_vectors(), ivectors(), beams):
        first, *others = islice(sizes, 2 if run.quick else None)
        least = min((each.columns["Ratio"] for each in others), key=float, default="")
        cases = [(each.name, each.columns["Ratio"], each.met) for each in (first, *others)]
        met = all(met for *_, met in cases)
        yield replace(first, measured=first.columns | {"Other sizes": least}, met=met, cases=cases)
