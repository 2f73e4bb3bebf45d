"""The sentences of the alerts that are not about an anomaly."""

from edgeasd.events.alerts import Severity
from edgeasd.model.model import Model, Verdict
from edgeasd.model.modes.duty_cycle import Phase
from edgeasd.monitor.condition import SILENT_DB
from edgeasd.wording import hertz

LONG_PAUSE = (
    "The machine has not been heard running for {}, far longer than any pause that it was known to make. "
    "If it is running, check the microphone."
)
LONG_RUN = "The machine has run for {} without a pause, far longer than it did in training."


def stopped(verdict: Verdict, phase: Phase) -> tuple[Severity, str]:
    if not phase.off:
        return "alarm", (
            f"The machine seems to have stopped: it is {verdict.comparison.quiet_db:.0f} dB quieter than "
            "it ever was in training. If it is running, check the microphone."
        )
    if phase.shortfall_db >= SILENT_DB:
        return "warning", (
            f"The sound is {phase.shortfall_db:.0f} dB quieter than in the machine's usual pauses; "
            "check the microphone."
        )
    return "alarm", "The machine is reported as running, but it sounds as it does when it is off."


def level(gain_db: float) -> str:
    louder = gain_db > 0
    machine = "running rougher or under more load" if louder else "running lighter or have lost its load"
    return (
        f"The whole sound is {abs(gain_db):.0f} dB {'louder' if louder else 'quieter'} than in training. "
        f"The machine may be {machine}, so check it; if it is well, check the microphone's gain and position."
    )


def bandwidth(model: Model, verdict: Verdict) -> str:
    judged = model.bandwidth.can_judge(verdict.heard_hz)
    lost = "A fault above that would be missed" if judged else "It cannot be judged"
    return (
        f"The sound holds nothing above {hertz(verdict.heard_hz)}, but the model learned it up to "
        f"{hertz(model.bandwidth.hz)}. {lost}; check the sample rate, the file's format and the microphone."
    )


def speed(model: Model, verdict: Verdict) -> str:
    lowest, highest = f"{model.speeds.lowest:.0%}", f"{model.speeds.highest:.0%}"
    learned = lowest if lowest == highest else f"{lowest} to {highest}"
    return (
        f"The machine runs at a new speed: {verdict.speed:.0%} of its usual one. "
        f"It was learned at {learned}. Its sound is otherwise normal."
    )
