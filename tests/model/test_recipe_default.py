"""What the default recipe hears in real recordings."""

import numpy as np
import soundfile

from edgeasd.audio.window import RATE_HZ, Window
from edgeasd.training.fitting import train
from tests.sounds import heard


def test_a_fault_in_a_third_of_the_window_scores_about_the_threshold(shared_data):
    learned, healthy, broken = (
        [soundfile.read(path, dtype="float32")[0] for path in sorted(shared_data.glob(f"drone/{part}/*"))]
        for part in ("train", "test/normal", "test/anomaly")
    )
    model = train(heard(*learned))
    good, bad = slice(20 * RATE_HZ, 27 * RATE_HZ), slice(27 * RATE_HZ, 30 * RATE_HZ)
    windows = [Window(np.append(a[good], b[bad])) for a, b in zip(healthy, broken, strict=False)]
    assert np.median([model.judge(model.extract(window), window).score for window in windows]) > 0.85
