"""Synthetic tones and knocks are added to the drone and the slider, and the first alert is read.

A sound that the default sensitivity misses is played again at the highest.
"""

from bench.parts.played import Played, machine
from bench.parts.recordings import knocks, rms, tone, whole_windows, with_noises
from bench.suite import in_every_case
from edgeasd.audio.window import RATE_HZ
from edgeasd.monitor.settings import MOST_SENSITIVITY


def explanations(data):
    def heard(model, sound):
        """The first alert. What the default sensitivity misses is explained at the highest."""
        for sensitivity, note in ((1, ""), (MOST_SENSITIVITY, "NOT AT THE DEFAULT SENSITIVITY. ")):
            for alert in Played(model, [sound], persistence_s=0, sensitivity=sensitivity).alerts:
                if alert.explanation:
                    return alert.explanation, note + alert.message
        return None, "no alert"

    for name in ("drone", "slider"):
        model, _, sounds, _ = machine(data, name)
        sound = whole_windows(sounds)[10 * RATE_HZ : 70 * RATE_HZ]
        for hz in (120, 1000, 3700):
            why, message = heard(model, sound + rms(sound) * tone(len(sound), hz))
            yield (
                f"{name}, {hz} Hz tone",
                message,
                why and why.bands[0].low_hz <= hz <= why.bands[0].high_hz and not why.knock_hz,
            )
        for rate_hz in (1.5, 7, 23, 90):
            why, message = heard(model, sound + rms(sound) * knocks(len(sound), rate_hz))
            yield (
                f"{name}, {rate_hz} knocks a second",
                message,
                why and abs((why.knock_hz or 0) / rate_hz - 1) < 0.03,
            )
        why, message = heard(model, with_noises(sound, [tone(2 * RATE_HZ, 2000)], [3], 3 * rms(sound)))
        yield f"{name}, tone from 3 to 5 s", message, why and abs(why.start_s - 3) + abs(why.end_s - 5) < 0.6


def measure(run):
    cases = list(explanations(run.data))
    faint = (
        f"{sum('NOT AT THE DEFAULT' in message for _, message, _ in cases)} needed the highest sensitivity"
    )
    target = "The band, the rate to 3%, or the start and end to 0.6 s"
    yield in_every_case("What the alert says of the sound", target, cases, faint)
