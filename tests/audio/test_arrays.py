"""An array's channels: rotated, or mixed with a board's processed ones. The rooms are synthetic."""

import tarfile
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
import soundfile

import edgeasd
from edgeasd.audio.framing import Framing, windows
from edgeasd.audio.layout import Layout
from edgeasd.audio.live.listening import measure
from edgeasd.audio.live.settings import AudioSettings
from edgeasd.audio.window import Block, Window
from edgeasd.lab.pump import LEVEL_RMS, pump
from edgeasd.microphones.beamformer import Beamformer
from edgeasd.model.store import load_model
from edgeasd.service.microphone_check import Heard, findings
from tests.model.test_surroundings import machine, neighbour
from tests.released.test_0_2_0 import FROZEN
from tests.rooms import heard, hiss
from tests.service.in_process import Pump

RING = Layout(machine=(0, 1, 2, 3))


def window(sound):
    return Window.from_native(sound.T, 16_000)


def aimed(sounds, layout=RING):
    unaimed = Beamformer.unaimed(layout, 16_000, len(sounds[0]) / 16_000)
    beam = unaimed.aimed(np.array([unaimed.covariance(window(sound)) for sound in sounds])).learned()
    return Beamformer.from_arrays(beam.arrays())


@cache
def beam_of(layout):
    return aimed([machine("array", 4, seed) for seed in range(4)], layout)


def rotated(beam, sound):
    return "rotated" in (beam(window(sound)).fault or "")


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    with tarfile.open(FROZEN / "stored.tar.xz") as packed:
        packed.extractall(folder := tmp_path_factory.mktemp("stored"), filter="data")
    return folder / "array"


@pytest.mark.parametrize("layout", [RING, Layout(machine=(2, 0, 1, 3))], ids=str)
@pytest.mark.parametrize("order", [(1, 2, 3, 0), (2, 3, 0, 1), (3, 0, 1, 2)])
def test_each_rotation_is_named_even_in_noise(layout, order):
    sound = machine("array", 4, 9) + neighbour("array", 4, -10)
    assert not beam_of(layout).fault(window(sound))
    assert f"rotated, as {str(order)[1:-1]};" in beam_of(layout).fault(window(sound[:, order]))


def test_a_fault_a_neighbour_from_any_side_and_a_pause_are_no_rotation():
    beam = beam_of(RING)
    assert not rotated(beam, heard(pump(4, 9, 1.0), "array")) and not rotated(beam, hiss((64_000, 4), 1e-4))
    # Rolled, the second place lies in the very direction in which a rotation would put the machine.
    places = [heard(pump(4, 5), "array", place) for place in ("elsewhere", "far")]
    places.append(np.stack([np.roll(pump(4, 5), delay) for delay in (0, 1, 3, 2)], axis=1) + 0.3 * places[1])
    for other, step, gain in product(places, range(4), (0, 0.1, 1)):
        assert not rotated(beam, gain * machine("array", 4, 9) + np.roll(other, step, axis=1))


def test_a_model_of_the_last_release_calls_a_rotated_file_unusable(frozen, tmp_path):
    soundfile.write(tmp_path / "rotated.wav", machine("array", 12, 3)[:, [2, 3, 0, 1]], 16_000)
    (verdict,) = edgeasd.load(frozen).check(tmp_path / "rotated.wav")
    assert verdict.verdict == "unusable" and "rotated, as 2, 3, 0, 1" in verdict.reason


def test_the_daemon_blames_the_microphone_until_the_order_is_right_again(frozen, tmp_path):
    model = edgeasd.load(frozen)
    with closing(Pump(tmp_path, (load_model(frozen), model._baseline))) as site:
        health = site.hear(machine("array", 40, 3)[:, [2, 3, 0, 1]])
        assert (health.state, health.ok) == ("microphone_fault", False)
        assert site.hear(machine("array", 30, 4)).ok
        assert site.announced == [("raised", "microphone"), ("cleared", "microphone")]


def test_a_real_ring_in_factory_noise(shared_data):
    found = []
    for folder in sorted(shared_data.glob("mimii/*/id_*")):
        normal, faulty = (
            [soundfile.read(file, dtype="float32")[0] for file in sorted(folder.glob(f"{kind}/*"))]
            for kind in ("normal", "abnormal")
        )
        beam = aimed(normal[:7])
        for each in (beam, replace(beam, coherence=None)):
            assert not any(rotated(each, sound) for sound in normal[7:] + faulty)
        found.append(all(rotated(beam, sound[:, [2, 3, 0, 1]]) for sound in normal[7:]))
    assert sum(found) >= 7


def respeaker(raw):
    """Its first channel has automatic gain, and its last is silent unless something is played."""
    return np.float32(np.c_[LEVEL_RMS * raw[:, 0] / raw[:, 0].std(), raw, np.zeros(len(raw))])


@pytest.mark.parametrize("gain", [1, 0.03])
def test_a_respeaker_usb_array_is_heard_on_its_raw_channels(gain):
    sound = np.vstack([respeaker(gain * machine("array", 2, 1)), respeaker(hiss((32_000, 4), 1e-4))])
    found = windows([Block(sound, 16_000, 0)], Framing(2))
    assert [(each.channel, each.fault) for each in found] == [(1, None), (1, None)]
    assert "'array: [1, 2, 3, 4]'" in measure(sound[:32_000].T, 16_000, 1, None).suggestion


@pytest.mark.parametrize(("array", "warns"), [((0, 1, 2, 3), True), ((1, 2, 3, 4), False)])
def test_doctor_warns_of_a_respeakers_processed_channel(array, warns):
    now = measure(respeaker(machine("array", 2, 1)).T, 16_000, array[0], Layout(machine=array))
    assert (
        any("ReSpeaker" in each.message for each in findings(Heard("", now), AudioSettings(), -70)) == warns
    )
