"""The faintest synthetic faults that a model would catch, measured on sound that it has not heard."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from edgeasd.model.summary import Faintest
from edgeasd.training.synthetic_faults import LEVELS_DB
from edgeasd.wording import listed

MUCH_WORSE_DB = 10.0
_NEVER_DB = LEVELS_DB[-1] + MUCH_WORSE_DB


def faintest_faults(scored: Iterable[tuple[str, float, float]], warning_score: float) -> dict[str, Faintest]:
    """From the name, the level and the held-out score of windows with a fault added."""
    scores: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for kind, level_db, score in scored:
        scores[kind][level_db].append(score)
    found = {}
    for kind, by_level in scores.items():
        # An alarm takes three windows in four; a warning goes by their average.
        alarm_db = _crossing({db: float(np.quantile(s, 0.25)) for db, s in by_level.items()}, 1.0)
        slow_db = _crossing({db: float(np.minimum(s, 1).mean()) for db, s in by_level.items()}, warning_score)
        warning_db = min((db for db in (slow_db, alarm_db) if db is not None), default=None)
        found[kind] = Faintest(warning_db=warning_db, alarm_db=alarm_db)
    return found


def _crossing(scores: Mapping[float, float], limit: float) -> float | None:
    """The level from which the score stays over the limit."""
    levels_db = sorted(scores)
    under = [index for index, level_db in enumerate(levels_db) if scores[level_db] <= limit]
    if not under:
        return levels_db[0]
    around = levels_db[under[-1] :][:2]
    return round(float(np.interp(limit, [scores[db] for db in around], around))) if len(around) == 2 else None


def faintest_in_words(faintest: Mapping[str, Faintest]) -> str:
    def levels(found: Mapping[str, float | None]) -> str:
        return listed(
            [f"no {kind}" if db is None else f"a {kind} from {db:+.0f} dB" for kind, db in found.items()]
        )

    if not faintest:
        return (
            "The faintest faults that this model would catch were not measured; train it again to see them."
        )
    warnings = levels({kind: each.warning_db for kind, each in faintest.items()})
    alarms = levels({kind: each.alarm_db for kind, each in faintest.items()})
    return (
        f"With synthetic faults, measured against the machine's level, it would warn of {warnings}, "
        f"and raise an alarm for {alarms}. With one microphone, a hiss is a warning until it grows."
    )


def much_worse(old: Mapping[str, Faintest], new: Mapping[str, Faintest]) -> str | None:
    """Why a new model is too deaf to replace an old one, if it is."""
    for kind in sorted(old.keys() & new.keys()):
        before_db, after_db = (
            _NEVER_DB if db is None else db for db in (old[kind].alarm_db, new[kind].alarm_db)
        )
        if after_db - before_db >= MUCH_WORSE_DB:
            return (
                f"a {kind} would have to be {after_db - before_db:.0f} dB louder than now to raise an alarm"
            )
    return None


def losses(old: Mapping[str, Faintest], new: Mapping[str, Faintest]) -> dict[str, str]:
    """The kinds of synthetic fault that a new model hears much worse, each with by how much."""
    return {kind: why for kind, was in old.items() if (why := much_worse({kind: was}, new))}
