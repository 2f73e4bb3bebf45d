"""The default on real recordings. `python -m bench accuracy` goes further."""

import pytest
import soundfile
import soxr

from edgeasd.training.fitting import train
from tests.sounds import Played, heard


def read(paths):
    return [soundfile.read(path, dtype="float32")[0] for path in sorted(paths)]


@pytest.fixture(scope="module")
def drone(shared_data):
    return train(heard(*read(shared_data.glob("drone/train/*"))))


def test_healthy_flights_raise_nothing(shared_data, drone):
    played = Played(drone, *read(shared_data.glob("drone/test/normal/*")))
    assert not played.log
    assert (played.scores > 1).sum() <= 1


def test_each_broken_propeller_raises_an_anomaly(shared_data, drone):
    flights = read(shared_data.glob("drone/test/anomaly/*"))
    assert {tuple(Played(drone, flight).raised) for flight in flights} == {("anomaly",)}


def test_a_compressor_is_still_normal_days_later(shared_data):
    days = read(path for path in shared_data.glob("compressor/*") if not path.stem.endswith("run"))
    played = Played(train(heard(*days[:2], window_s=2)), *days[2:])
    assert not played.log
    assert (played.scores > 1).mean() <= 0.01


def test_a_rig_between_its_learned_speeds_is_quiet_unless_its_bearing_is_damaged(shared_data):
    def rig(state, rpm):
        return soxr.resample(read(shared_data.glob(f"speeds/rig/{state}/{rpm}.*"))[0], 20_000, 16_000)

    model = train(heard(*(rig("normal", rpm) for rpm in (800, 1200, 1400)), window_s=2))
    assert not Played(model, rig("normal", 1000)).log
    for race in ("inner", "outer"):
        assert Played(model, *[rig(race, 1000)] * 3).summary == [("raised", "anomaly", "alarm")]


def test_a_fault_is_not_taken_for_a_step_toward_a_louder_mode(shared_data):
    sounds = [
        *read(shared_data.glob("drone/train/*")),
        *read(shared_data.glob("dcase2020/slider/train/*"))[:30],
    ]
    model = train(heard(*sounds))
    assert all(
        "anomaly" in Played(model, flight).raised for flight in read(shared_data.glob("drone/test/anomaly/*"))
    )
