"""The synthetic recordings on which release 0.2.0 gave the verdicts in `0.2.0/verdicts.json`."""

import numpy as np
import soxr

from edgeasd.lab.pump import pump
from tests import rooms
from tests.service.in_process import SOUNDS

SECONDS = 12


def _at_array(sound):
    heard = rooms.heard(sound, "array")
    return heard + rooms.hiss(heard.shape, 1e-3, 9)


def _on_second_channel(sound):
    return np.c_[0.5 * pump(2 * SECONDS, 98)[: len(sound)], sound]


def recordings(model):
    """By name, as the microphones of this frozen model would record them."""
    sounds = {name: SOUNDS[name](SECONDS, 70) for name in ("healthy", "whine", "both", "off")}
    sounds |= {
        "worn": pump(SECONDS, 71, 0.4),
        "louder": 2 * pump(SECONDS, 72),
        "much louder": 5 * pump(SECONDS, 73),
        "faster": 1.6 * soxr.resample(pump(SECONDS, 74), 1.2, 1.0),
    }
    microphones = {"state/model": np.asarray, "array": _at_array, "modes": _on_second_channel}[model]
    return {name: microphones(sound) for name, sound in sounds.items()}
