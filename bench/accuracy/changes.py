"""The gain, the speed or the bandwidth changes after learning, or the machine stops."""

import numpy as np
import soxr

from bench.parts.played import Played, learn, machine
from bench.parts.recordings import RIG_RATE_HZ, at_speed, read_all, rig, rms, whole_windows
from bench.suite import in_every_case
from edgeasd.audio.window import RATE_HZ
from edgeasd.lab.pump import pump


def level(data):
    for name in ("drone", "slider", "compressor"):
        model, _, sounds, faulty = machine(data, name)
        sounds = sounds[1::2] if name == "compressor" else sounds
        for gain_db in (6, -6):
            gain = 10 ** (gain_db / 20)
            played = Played(model, [gain * sound for sound in sounds])
            yield f"{name} at {gain_db:+} dB", played, played.raised == {"level": 1}
            if name == "drone":
                both = [Played(model, [gain * sounds[0], gain * flight]).raised for flight in faulty]
                caught = sum(raised == {"level": 1, "anomaly": 1} for raised in both)
                yield (
                    "  then a broken propeller",
                    f"{caught}/{len(faulty)} raise anomaly",
                    caught == len(faulty),
                )
    model = learn(read_all(sorted(data.glob("compressor/*rest*"))[-1]), 2)
    off = read_all(sorted(data.glob("compressor/*off*"))[-1])
    played = Played(model, off)
    yield "compressor off, never heard", played, played.raised == {"stopped": 1}
    played = Played(model, off, stopping_is_normal=True)
    yield "  with stopping_is_normal", played, not played.raised
    model, learned, sounds, _ = machine(data, "drone")
    for below_db in (10, 30):
        room = whole_windows(off) * rms(*learned) / rms(*off) * 10 ** (-below_db / 20)
        played = Played(model, [np.concatenate([sounds[0][: 35 * RATE_HZ], room])])
        yield f"drone stops, room {below_db} dB lower", played, played.raised == {"stopped": 1}


def speeds(data):
    model = learn([at_speed(pump(200, seed), speed) for seed, speed in enumerate((0.9, 1, 1.1))])
    tried = np.arange(87, 114, 2) / 100
    calm = sum(not Played(model, [at_speed(pump(120, 7), speed)]).raised for speed in tried)
    found = sum(bool(Played(model, [at_speed(pump(60, 8, 0.1), speed)]).alarms_s) for speed in tried)
    text = f"of {len(tried)} speeds, {calm} are quiet and {found} alarm with a fault"
    yield "synthetic pump, 87 to 113%", text, calm == found == len(tried)

    for rpm in (1000, 1200):
        model = learn(
            [rig(data, "normal", other) for other in (800, 1000, 1200, 1400) if other != rpm], 2, RIG_RATE_HZ
        )
        played = Played(model, [rig(data, "normal", rpm)], RIG_RATE_HZ)
        yield f"rig at {rpm} rpm, never heard", played, not played.alarms_s
        for race in ("inner", "outer"):
            played = Played(model, [rig(data, race, rpm)] * 3, RIG_RATE_HZ)
            yield f"  {race} race, played three times", played, played.alarms_s


def whole_band():
    """Synthetic, since no recording here reaches past 10 kHz."""
    model = learn([pump(300, 1, rate_hz=48_000)], rate_hz=48_000)
    sound = pump(60, 2, rate_hz=48_000)
    hz = np.fft.rfftfreq(len(sound), 1 / 48_000)
    leak = np.fft.irfft(
        np.fft.rfft(np.random.default_rng(0).standard_normal(len(sound))) * (hz > 11_000) * (hz < 15_000)
    )
    for rate_hz in (48_000, 44_100):
        played = Played(model, [soxr.resample(sound, 48_000, rate_hz)], rate_hz)
        yield f"healthy at {rate_hz} Hz", played, not played.raised
        played = Played(
            model, [soxr.resample(sound + leak * rms(sound) / rms(leak) * 10**-0.5, 48_000, rate_hz)], rate_hz
        )
        yield "  a leak 10 dB below it", played.alerts and played.alerts[0].message, played.alarms_s
    played = Played(model, [soxr.resample(sound, 48_000, RATE_HZ)])
    yield "healthy at 16000 Hz", played, played.raised == {"bandwidth": 1}


def measure(run):
    target = "`level` or `stopped` alone, and faults still alert"
    yield in_every_case("Three machines 6 dB louder and quieter, and two that stop", target, level(run.data))
    name = "The synthetic pump from 87 to 113%, and a bearing rig, between learned speeds"
    yield in_every_case(name, "No false alarm, and each fault alarms", speeds(run.data))
    name = "The synthetic pump with a leak at 11 to 15 kHz, 10 dB under it"
    yield in_every_case(name, "An alarm at 44.1 and 48 kHz; `bandwidth` at 16 kHz", whole_band())
