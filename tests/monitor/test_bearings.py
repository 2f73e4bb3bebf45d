import json
import re
from itertools import product

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from typer.testing import CliRunner

from edgeasd.cli.main import app
from edgeasd.diagnosis.bearings import Shaft, parse_bearing
from edgeasd.diagnosis.damage import find_damage, strongest_tone_hz
from edgeasd.diagnosis.file_diagnosis import diagnose_file
from tests.sounds import knocks, room, tone

BEARING = parse_bearing("6205")
IMS = parse_bearing("16,0.331,2.815,15.17")


def striking(rate_hz, seconds=3):
    return knocks(seconds, rate_hz) + room(seconds, below_db=0)


def turning(shaft_hz, seconds=3):
    """Noise from a shaft that rubs once a turn."""
    turns = np.arange(round(seconds * 16_000)) / 16_000 * shaft_hz
    return room(seconds, below_db=0, seed=7) * (turns % 1 < 0.15) * 2


def part(sound, rpm=1800, bearings=(BEARING,)):
    finding = find_damage([sound], 16_000, rpm, bearings)
    return finding and finding.part


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("SKF 6205-2RS JEM", (3.5848, 5.4152, 4.7135, 0.39828)),
        ("6203zz", (3.0530, 4.9469, 3.9874, 0.3817)),
        ("6204", (3.052, 4.948, 3.983, 0.382)),
        ("6206", (3.568, 5.432, 4.622, 0.396)),
    ],
)
def test_the_rates_are_the_published_ones(name, published):
    assert list(parse_bearing(name).orders.values()) == pytest.approx(published, rel=0.002)


def test_a_config_may_name_bearings_in_any_of_its_ways():
    def geometries(value):
        return [each.orders for each in Shaft(bearings=value).bearings]

    for value in (6205, [6205], {"drive end": "6205"}, [9, 0.3126, 1.537], ["9, 0.3126, 1.537, 0"]):
        assert geometries(value) == [BEARING.orders]
    assert geometries([6205, [16, 0.331, 2.815, 15.17]]) == [BEARING.orders, IMS.orders]
    wrong = {"62050": "not in the table", "9,7.94,1.537": "one unit", "9,nan,3": "one unit"}
    wrong |= {"9,a,3": "of the form", "9,1,5,0,0": "of the form", "9,1,5,120": "angle"}
    for text, cause in wrong.items():
        with pytest.raises(ValidationError, match=cause):
            Shaft(bearings=text)


@settings(max_examples=20)
@given(st.sampled_from(list(BEARING.orders)), st.floats(-0.012, 0.012), st.sampled_from([900, 1450, 2900]))
def test_each_part_is_named_in_spite_of_slip(name, slip, rpm):
    sound = striking(BEARING.orders[name] * rpm / 60 * (1 + slip), 5) + turning(rpm / 60, 5)
    assert part(sound, rpm) == name


@pytest.mark.parametrize("shaft_is_heard", [True, False])
@pytest.mark.parametrize("name", ["outer-race", "inner-race", "ball"])
def test_a_wrong_speed_never_names_another_part(name, shaft_is_heard):
    load_hz = 29 * {"outer-race": 0, "inner-race": 1, "ball": BEARING.orders["cage"]}[name]
    load = 1 + 0.8 * np.cos(2 * np.pi * load_hz * np.arange(48_000) / 16_000)
    sound = load * knocks(3, BEARING.orders[name] * 29) + room(3, below_db=0) + shaft_is_heard * turning(29)
    assert part(sound, 1740) == name
    # At these speeds one of its first harmonics stands at the rate of some part.
    for harmonic, order in product((1, 2, 3), BEARING.orders.values()):
        assert part(sound, 1740 * harmonic * BEARING.orders[name] / order) in (name, None)


def test_the_message_gives_the_speed_that_the_sound_shows_or_says_that_it_shows_none(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", striking(3.585 * 29) + turning(29), 16_000)
    assert re.search(r"suggests 1,7[34]\d rpm, not 1,670", diagnose_file(path, 1670, [BEARING]).message)
    soundfile.write(path, striking(3.585 * 29), 16_000)
    assert "does not confirm the speed" in diagnose_file(path, 1324, [BEARING]).message


@pytest.mark.parametrize(
    "name", ["6205.2RSR", "FAG 6205.2RSR.C3", "6205-2Z/C3", "W 6205", "E2.6205-2Z", "6205."]
)
def test_a_makers_prefix_and_suffix_are_ignored(name):
    assert parse_bearing(name).orders == BEARING.orders


def test_the_shaft_the_mains_and_beating_tones_are_no_bearing():
    close = [parse_bearing("6203")]  # its outer race is struck 3.05 times a turn, and a ball 3.99 times
    for order in (1, 2, 3, 4, 5):
        assert part(striking(order * 29.0), 1740, close) is None
    assert part(striking(3.053 * 29.0), 1740, close) == "outer-race"
    assert part(striking(29.0 * 1.018), 1740, close) is None  # the speed was given too low
    assert part(striking(100), 1674) is None
    assert part(striking(107.5 / 2)) is None
    assert part(tone(3, 3000) + tone(3, 3107.5) + room(3, below_db=10)) is None
    assert part(np.zeros(48_000)) is None
    assert part(striking(107.5)[:1000]) is None


def test_a_rate_that_fits_two_parts_is_not_guessed():
    assert part(striking(107.5), bearings=[BEARING, parse_bearing("6,0.195,1")]) is None
    finding = find_damage([striking(107.3)], 16_000, 1800, [BEARING, parse_bearing("6206")])
    assert finding.bearing == "6205 or 6206"


def test_a_tone_is_found_only_where_it_holds_the_band():
    sound = tone(2, 412.3) + room(2, below_db=0)
    assert strongest_tone_hz(sound, 16_000, 350, 500) == pytest.approx(412.3, abs=0.1)
    assert strongest_tone_hz(sound, 16_000, 600, 700) is None


def test_the_command_finds_late_damage_draws_it_and_names_bad_files(tmp_path):
    files = {"late.wav": np.r_[room(21, below_db=0), striking(107.5, 5)], "mute.wav": np.zeros(32_000)}
    for name, sound in (files | {"short.wav": room(0.1), "well.wav": room(2)}).items():
        soundfile.write(tmp_path / name, sound, 16_000)
    command = ["diagnose", str(tmp_path), "--rpm", "1800", "--bearing", "6205"]
    done = CliRunner().invoke(app, [*command, "--json", "--report", str(tmp_path / "page.html")])
    late, mute, short, well = map(json.loads, done.stdout.splitlines())
    assert (late["finding"], late["from_s"], well["finding"]) == (
        "outer-race",
        pytest.approx(21.3, abs=0.1),
        None,
    )
    assert "all zeros" in mute["error"] and "too short" in short["error"] and done.exit_code == 1
    assert "Damage in 1 of 2 files" in (tmp_path / "page.html").read_text()
    lines = CliRunner().invoke(app, command).stdout.splitlines()
    marks = next(line for line in lines if line.endswith("outer race, 107.5 Hz"))
    assert lines[2].index("#") == marks.index("^")


def test_real_race_faults_are_named_and_ball_faults_are_not_called_races(shared_data):
    for path in (shared_data / "bearings").glob("*.flac"):
        rpm, place, _ = path.stem.split("_")
        finding = diagnose_file(path, int(rpm), [BEARING]).diagnosis.finding
        expected = {"IR": ["inner-race"], "OR": ["outer-race"], "B": ["ball", None]}[place]
        assert (finding and finding.part) in expected, path.name
        for error in (0.76, 0.87, 0.92, 0.96, 1.04, 1.13, 1.5):
            assert not diagnose_file(path, error * int(rpm), [BEARING]).diagnosis.finding, (path.name, error)


def test_a_real_bearing_is_named_only_once_it_wears(shared_data):
    sound, rate_hz = soundfile.read(shared_data / "wear/ims-bearing1.flac", 725 * 20_480, dtype="float32")
    seconds = sound.reshape(725, -1)
    assert not any(find_damage(seconds[at : at + 5], rate_hz, 2000, [IMS]) for at in range(0, 520, 20))
    assert find_damage(seconds[545:550], rate_hz, 2000, [IMS]).part == "outer-race"
    assert not any(find_damage(seconds[545:550], rate_hz, rpm, [IMS]) for rpm in (1590, 1690, 1920, 2080))
    # By then the cage's lines stand too, and must not pass for a shaft at another speed.
    assert find_damage(seconds[720:725], rate_hz, 2000, [IMS]).part == "outer-race"


def test_real_healthy_machines_get_no_finding(shared_data):
    for path in (shared_data / "speeds/rig/normal").glob("*.flac"):
        assert not diagnose_file(path, int(path.stem), [BEARING]).diagnosis.finding
    assert not diagnose_file(
        shared_data / "drone/test/normal/cw_square_2.flac", 5000, [BEARING]
    ).diagnosis.finding
