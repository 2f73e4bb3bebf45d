"""Runs on the emulated board: scores a window, and says where its kernels are in memory and in the log."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.parts.microphones import CARD_RATE_HZ, at_microphones
from edgeasd.audio.window import Window
from edgeasd.diagnosis.observation import observe
from edgeasd.kernels.jit import KERNELS
from edgeasd.kernels.nearest import Templates
from edgeasd.lab.pump import pump
from edgeasd.model.store import load_model

WINDOW = "One window at 16 kHz"
ARRAY_WINDOW = "One window, four microphones at 48 kHz"
NEAREST = "Nearest frame, 1,000 against 1,000 x 40"


def jobs(models: Path) -> dict[str, Callable[[], object]]:
    model, array_model = load_model(models / "single"), load_model(models / "array")
    samples, channels = pump(10, seed=9), at_microphones(4, 10, seed=9).T.copy()
    frames = np.random.default_rng(0).standard_normal((2, 1_000, 40), np.float32)
    templates = Templates(frames[:1])
    exact = [np.linalg.norm(frames[0] - query, axis=1).argmin() for query in frames[1, :100].astype(float)]
    if templates.nearest(frames[1, :100])[0][0].tolist() != exact:
        sys.exit("the nearest frames are not those that NumPy finds")
    return {
        WINDOW: lambda: observe(model, Window(samples)),
        ARRAY_WINDOW: lambda: observe(array_model, Window.from_native(channels, CARD_RATE_HZ)),
        NEAREST: lambda: templates.nearest(frames[1]),
    }


def main(models: Path, log: Path) -> None:
    spans = {}
    for name, job in jobs(models).items():
        job()
        start = log.stat().st_size
        job()
        spans[name] = start, log.stat().st_size
    starts = [
        (compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name), kernel.function)
        for kernel in KERNELS
        for compiled in getattr(kernel.compiled, "overloads", {}).values()
    ]
    kernels = sorted((at, f"{f.__module__.rpartition('.')[2]}.{f.__name__}") for at, f in starts)
    print(json.dumps({"spans": spans, "kernels": kernels}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
