"""A microphone that fails under a running daemon."""

import time
from contextlib import closing

import numpy as np
import pytest

from edgeasd.audio.live.rate_check import RateCheck
from edgeasd.audio.live.settings import AudioSettings
from edgeasd.audio.window import Block
from edgeasd.lab.pump import pump
from edgeasd.service.live_audio import LiveAudio
from tests.audio.test_checks import hiss, hum
from tests.service.in_process import SETTINGS, Pump, steady

SOUND = pump(120, 11)
AUDIO = SETTINGS["audio"] | {"recover_s": AudioSettings().recover_s}
RAISED, CLEARED = ("raised", "microphone"), ("cleared", "microphone")


def seconds(start, end):
    return SOUND[start * 16_000 : end * 16_000]


def with_zeros(sound, lost_s, every_s):
    return np.where((np.arange(len(sound)) / 16_000 + lost_s + 0.5) % every_s < lost_s, 0, sound)


@pytest.fixture
def machine(tmp_path):
    with closing(Pump(tmp_path, steady(), audio=AUDIO)) as running:
        yield running


@pytest.mark.parametrize("learning", [False, True])
@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (lambda: hum(20, 50, -40) + hiss(20), "mains hum"),
        (lambda: np.tile(seconds(0, 2), 10), "repeats exactly"),
        (lambda: with_zeros(seconds(0, 20), 0.6, 5), "drops out"),
        (lambda: with_zeros(seconds(0, 20), 0.3, 2), "drops out"),
    ],
)
def test_a_deaf_microphone_is_named_and_recovers(tmp_path, learning, sound, cause):
    with closing(Pump(tmp_path, None if learning else steady(), audio=AUDIO)) as machine:
        machine.hear(seconds(20, 24))
        health = machine.hear(sound())
        assert (health.state, health.ok) == ("microphone_fault", False) and cause in health.message
        machine.hear(seconds(30, 50))
        assert machine.announced == [RAISED, CLEARED]


def test_one_drop_out_is_a_gap_and_no_alert(machine):
    health = machine.hear(with_zeros(seconds(0, 16), 0.3, 10))
    assert health.ok and health.counters.gaps == 1 and not machine.announced


def test_a_loose_cable_is_one_incident(machine):
    for clean_s in (10, 4, 14, 30, 8, 50):
        machine.hear("zeros", 4)
        assert not machine.hear(seconds(0, clean_s)).ok
    assert machine.announced == [RAISED]
    assert machine.hear(seconds(50, 100)).ok
    assert machine.announced == [RAISED, CLEARED]


def test_the_other_microphone_is_never_scored_even_after_a_restart_of_the_capture(machine):
    machine.hear(np.stack([seconds(0, 4), seconds(10, 14)], axis=1))
    machine._position += 99_999
    machine.daemon.audio.capture.source = "the same card, numbered anew"
    health = machine.hear(np.stack([np.zeros(64_000), seconds(14, 18)], axis=1))
    assert "channel 0" in health.message and health.counters.windows == 2
    assert machine.announced == [RAISED]


def listen(audio, samples, position=0):
    windows = []
    for at in range(0, len(samples), 8_000):
        block = np.float32(samples[at : at + 8_000])
        audio.capture.ring.put(Block(block.reshape(len(block), -1), 16_000, position + at))
        windows += audio.listen(0)
    return windows


def live(window_s):
    audio = LiveAudio(AudioSettings())
    audio.set_window(window_s)
    return audio


def test_each_clean_replug_recovers_within_30_s_and_loses_no_window(monkeypatch):
    audio, now = live(10), time.monotonic()
    for replug in range(1, 4):
        monkeypatch.setattr(time, "monotonic", lambda later=now + 100 * replug: later)
        assert "no sound arrives" in audio.fault()
        assert not listen(audio, seconds(0, 10), replug * 10**6)
        found = listen(audio, seconds(10, 20), replug * 10**6 + 160_000)
        assert [window.fault for window in found] == [None, None] and not audio.fault()


@pytest.mark.parametrize("muted_s", [5.5, 8, 14, 16, 19])
def test_an_unmuted_microphone_recovers_within_25_s_wherever_the_window_stands(muted_s):
    found = listen(
        live(10), np.concatenate([seconds(30, 35), np.zeros(round(muted_s * 16_000)), seconds(0, 25)])
    )
    assert found[0].fault and not found[-1].fault


@pytest.mark.parametrize(
    ("value", "cause"), [(0, "zeros"), (0.2, "stuck"), (np.nan, "not numbers"), (None, "audio.format")]
)
def test_a_dead_signal_is_found_without_waiting_for_a_long_window(value, cause):
    audio = live(60)
    listen(
        audio, np.append(seconds(0, 5), 1e25 * seconds(0, 11) if value is None else np.full(176_000, value))
    )
    assert cause in audio.fault()


def test_sound_that_never_fills_a_window_is_a_fault(monkeypatch):
    audio, later = live(10), time.monotonic() + 31
    monkeypatch.setattr(time, "monotonic", lambda: later)
    for attempt in range(6):
        assert not listen(audio, seconds(0, 5), attempt * 96_000)
    assert "keeps breaking off" in audio.fault()
    assert (audio.gaps, audio.lost_s) == (5, 5)


def test_the_live_view_has_each_channel_and_the_whole_band():
    audio, tone = live(10), 0.1 * np.sin(2 * np.pi * 15_000 * np.arange(48_000) / 48_000)
    audio.capture.ring.put(Block(np.float32(np.stack([0 * tone, tone], axis=1)), 48_000, 0))
    assert not list(audio.listen(0))
    heard = audio.spectrum()
    assert heard.centres_hz[np.argmax(heard.bands_dbfs)] == pytest.approx(15_000, rel=0.07)
    assert (max(heard.bands_dbfs), heard.level_dbfs, heard.peak_dbfs) == (-23, -23, -20)
    assert [(each.role, bool(each.fault)) for each in heard.channels] == [(None, True), ("scored", False)]


def deliver(check, speeds, start=0.0, block_s=0.5, held_back=False):
    """Ten seconds at each speed, with blocks up to 0.2 s late. Returns the time at the end."""
    random = np.random.default_rng(0)
    for speed in speeds:
        for _ in range(round(10 * speed / block_s)):
            start += block_s / speed
            check.note(
                start + random.uniform(0, min(0.2, block_s / speed)), round(block_s * 1_000), 1_000, held_back
            )
    return start


@pytest.mark.parametrize("speed", [0.4, 0.5, 44.1 / 48, 2, 3])
def test_a_steady_wrong_rate_is_a_fault_until_it_is_mended(machine, speed):
    check = machine.daemon.audio.capture.rate = RateCheck(0.05)
    now = deliver(check, [speed] * 6)
    health = machine.hear(seconds(0, 4))
    assert "of its stated sample rate" in health.message and not health.counters.windows
    assert int(check.fault.split()[3][:-1]) == pytest.approx(100 * speed, rel=0.05)
    deliver(check, [1, 1], now)
    assert machine.hear(seconds(4, 24)).ok


@pytest.mark.parametrize(
    ("speed", "options"), [(1, {}), (1.02, {}), (20, {}), (3, {"held_back": True}), (2, {"block_s": 10})]
)
def test_real_time_playback_and_bursts_are_no_wrong_rate(speed, options):
    check = RateCheck(0.05)
    deliver(check, [speed] * 6, **options)
    assert check.measured and check.fault is None
