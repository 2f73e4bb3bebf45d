"""Each condition other than an anomaly: when it raises an alert, and what the alert says."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from edgeasd.events.alerts import AlertEvent
from edgeasd.model.examples import Example
from edgeasd.model.model import LEVEL_DB, Model
from edgeasd.monitor.conditions import Finding, Step
from edgeasd.monitor.tracker import Report, Rule
from edgeasd.wording import duration, hertz

LEVEL_ALARM_DB = 10.0


def _usual(model: Model, step: Step, gain_db: float = 0.0, speed: float = 0.0) -> Example:
    """An odd window gives the usual sound at this gain or speed, so that `normal` teaches no fault."""
    verdict = step.seen.verdict
    if speed and not step.odd:
        return verdict.example
    usual = Example(model.references.features(verdict.match.alike[0])).at_gain(gain_db, model.recipe.window_s)
    return replace(verdict.example, features={**verdict.example.features, **usual.features}, speed=speed)


def _microphone(model: Model, steps: Sequence[Step]) -> Report:
    heard = (
        "only hiss arrives"
        if steps[-1].seen.hiss
        else f"the sound is {steps[-1].phase.shortfall_db:.0f} dB too faint"
    )
    return Report(
        f"The machine cannot be heard: {heard}, and not the room as it sounds in a pause; "
        "check the microphone's plug, power and gain.",
        "alarm",
    )


def _stopped(model: Model, steps: Sequence[Step]) -> Report:
    message = "The machine is reported as running, but it sounds as it does when it is off."
    if not steps[-1].phase.off:
        message = (
            f"The machine seems to have stopped: it is {steps[-1].seen.verdict.comparison.quiet_db:.0f} dB "
            "quieter than it ever was in training. If it is running, check the microphone."
        )
    return Report(message, "alarm", [step.seen.example for step in steps])


def _too_long(message: str, model: Model, step: Step) -> Report:
    """One example stands for the whole time. The alert is about no one window's score."""
    example = replace(step.seen.example, weight=step.lasted_s / model.recipe.window_s)
    return Report(message, examples=[example], details={"score": None, "threshold": None})


def _long_pause(model: Model, steps: Sequence[Step]) -> Report:
    message = (
        f"The machine has not been heard running for {duration(steps[-1].lasted_s)}, far longer than any "
        "pause that it was known to make. If it is running, check the microphone."
    )
    return _too_long(message, model, steps[-1])


def _long_run(model: Model, steps: Sequence[Step]) -> Report:
    lasted = duration(steps[-1].lasted_s)
    message = f"The machine has run for {lasted} without a pause, far longer than it did in training."
    return _too_long(message, model, steps[-1])


def _noise(model: Model, steps: Sequence[Step]) -> Report:
    return Report("Noise from the surroundings keeps covering the machine, so a fault could be missed.")


def _level(model: Model, steps: Sequence[Step]) -> Report:
    louder = steps[-1].seen.verdict.match.gain_db > 0
    steps = [step for step in steps if (step.seen.verdict.match.gain_db > 0) == louder]
    gain_db = round(median(step.seen.verdict.match.gain_db for step in steps), 1)
    machine = "running rougher or under more load" if louder else "running lighter or have lost its load"
    return Report(
        f"The whole sound is {abs(gain_db):.0f} dB {'louder' if louder else 'quieter'} than in training. "
        f"The machine may be {machine}, so check it; "
        "if it is well, check the microphone's gain and position.",
        "alarm" if abs(gain_db) >= LEVEL_ALARM_DB else "warning",
        [_usual(model, step, step.seen.verdict.match.gain_db) for step in steps],
        {"gain_db": gain_db},
    )


def _level_has_moved(step: Step, alert: AlertEvent) -> bool:
    return abs(step.seen.verdict.match.gain_db - (alert.gain_db or 0.0)) >= 2 * LEVEL_DB


def _speed(model: Model, steps: Sequence[Step]) -> Report:
    speeds = [step.seen.verdict.speed or 1.0 for step in steps]
    lowest, highest = f"{model.speeds.lowest:.0%}", f"{model.speeds.highest:.0%}"
    learned = lowest if lowest == highest else f"{lowest} to {highest}"
    return Report(
        f"The machine runs at a new speed: {median(speeds):.0%} of its usual one. "
        f"It was learned at {learned}.",
        examples=[_usual(model, step, speed=speed) for step, speed in zip(steps, speeds, strict=True)],
    )


def _bandwidth(model: Model, steps: Sequence[Step]) -> Report:
    heard_hz = steps[-1].seen.verdict.heard_hz
    lost = (
        "A fault above that would be missed" if model.bandwidth.can_judge(heard_hz) else "It cannot be judged"
    )
    return Report(
        f"The sound holds nothing above {hertz(heard_hz)}, but the model learned it up to "
        f"{hertz(model.bandwidth.hz)}. {lost}; check the sample rate, the file's format and the microphone."
    )


def _timed(alert: AlertEvent) -> bool:
    return alert.score is None


RULES: dict[Finding, Rule] = {
    "microphone": Rule(
        "microphone", _microphone, "The microphone works again.", clear_s=lambda s: s.persistence_s
    ),
    "stopped": Rule(
        "stopped", _stopped, "The machine is no longer stopped.", clear_s=lambda s: s.persistence_s
    ),
    "long_pause": Rule("stopped", _long_pause, "The long pause is over.", 0, lambda _: 0, _timed),
    "long_run": Rule("long_run", _long_run, "The long run is over.", 0, lambda _: 0, _timed),
    "drowned": Rule("noise", _noise, "The machine can be heard again.", 300, lambda _: float("inf")),
    "noise": Rule("noise", _noise, "The machine can be heard again.", 1_800),
    "bandwidth": Rule("bandwidth", _bandwidth, "The sound has its full bandwidth again."),
    "speed": Rule("speed", _speed, "The machine runs at a known speed again."),
    "level": Rule("level", _level, "The level is as it was in training again.", differs=_level_has_moved),
}
