"""Summing up a training, in figures and in sentences."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from edgeasd.model.calibration import Calibration
from edgeasd.model.examples import Example, by_machine
from edgeasd.model.modes.clustering import heard_modes
from edgeasd.model.modes.duty_cycle import DutyCycle
from edgeasd.model.summary import Aside, Faintest, Summary
from edgeasd.training.baseline import Baseline
from edgeasd.training.faintest import faintest_in_words
from edgeasd.wording import counted, duration, percent

FIRM_S = 600.0
FIRM_WINDOWS = 60
POOR_LEAK_DB = -6.0
_LISTED = 20
_PHRASES = {
    "unusable": "with no sound from a working microphone",
    "silence": "of quiet at the end, from which the machine never came back",
    "duplicate": "that repeat others",
    "noise": "of passing noise",
}


def summarise(
    baseline: Baseline, kept: Sequence[Example], aside: Mapping[Example, str], calibration: Calibration
) -> Summary:
    window_s = baseline.recipe.window_s
    found = Counter({"unusable": baseline.unusable})
    found.update([*baseline.dropped.elements(), *aside.values()])
    counts = {reason: found[reason] for reason in _PHRASES if found[reason]}
    states = heard_modes(kept) if len(by_machine(kept)) == 1 else []
    scales = calibration.scales.values()
    rate = max(scale.rate for scale in scales)
    bound = max(rate, *(upper_bound(scale.over, scale.windows) for scale in scales))
    held = min(scale.windows for scale in scales)
    used_s = window_s * min(sum(e.weight for e in group) for group in by_machine(kept).values())
    firm = held >= FIRM_WINDOWS and used_s >= FIRM_S

    notes = _layout_notes(baseline)
    if counts:
        parts = [f"{counted(count, 'window')} {_PHRASES[reason]}" for reason, count in counts.items()]
        notes.append(f"Set aside {', '.join(parts)}.")
    if baseline.first_unusable:
        notes.append(f"The first sound that could not be used is {baseline.first_unusable}.")
    if len(states) > 1:
        parts = [f"{state.level_dbfs:.0f} dBFS for {percent(state.share)} of the time" for state in states]
        notes.append(f"Heard {len(states)} states: {', '.join(parts)}.")
    elif states:
        notes.append(
            f"Heard one state, at {states[0].level_dbfs:.0f} dBFS. If the machine has others "
            "(off, idle, another load), train on them too, or they will raise alerts."
        )
    notes.append(
        f"Expect {'under 0.1%' if rate < 0.001 else 'about ' + percent(rate)} of healthy windows over the "
        f"threshold while the machine and its surroundings sound as they did; the {held} windows that were "
        f"held out in turn prove only that it is under {percent(bound)} (95% confidence). "
        "An alert takes several such windows together."
    )
    if not firm:
        needed_s = max(FIRM_S, FIRM_WINDOWS * window_s)
        notes.append(
            f"This is too little sound for a firm threshold, so it is set wide and a faint fault may pass. "
            f"Give it {needed_s / 60:g} minutes or more; a whole working day is best."
        )
    return Summary(
        heard_s=baseline.heard * window_s,
        windows=len(kept),
        recordings=baseline.recordings,
        set_aside=counts,
        first_set_aside=[
            Aside(recording=e.recording, offset_s=e.offset_s, reason=aside[e])
            for e in sorted(aside, key=lambda example: example.position)[:_LISTED]
        ],
        states=states,
        false_positive_rate=rate,
        false_positive_bound=bound,
        firm=firm,
        channel=baseline.channel,
        layout=baseline.layout,
        notes=notes,
    )


def _layout_notes(baseline: Baseline) -> list[str]:
    if not (layout := baseline.layout):
        return []
    notes = [f"It listens with {layout}."]
    leak_db = max(aiming.beamformer.leak_db for aiming in baseline.aimings.values())
    if layout.reference is not None and leak_db > POOR_LEAK_DB:
        notes.append(
            f"The machine is not clearly quieter at the reference microphone ({leak_db:+.0f} dB), so a fault "
            "could be taken for noise. Check the order of the channels and their gains. In a loud room, "
            "move the first microphone closer to the machine."
        )
    return notes


def with_findings(summary: Summary, cycle: DutyCycle, faintest: dict[str, Faintest]) -> Summary:
    """With what only the finished model can tell."""
    notes = list(summary.notes)
    if cycle.pauses:
        pause = duration(cycle.pause_limit_s)
        run = "" if math.isinf(cycle.run_limit_s) else f", or a run of over {duration(cycle.run_limit_s)},"
        notes.append(f"The machine starts and stops. A pause of over {pause}{run} raises a warning.")
    if faintest:
        notes.append(faintest_in_words(faintest))
    return summary.model_copy(update={"faintest": faintest, "notes": notes})


def upper_bound(count: int, trials: int, confidence: float = 0.95) -> float:
    """Clopper and Pearson's one-sided limit for a rate."""
    from scipy.special import betaincinv  # beta.ppf, without the cost of importing scipy.stats

    return float(betaincinv(count + 1, trials - count, confidence)) if count < trials else 1.0
