"""The limit for single units on DCASE 2020's ToyCars 01 and 03, turned back into sound from log-mel frames.

Each learns 200 good units, and checks 150 others and all its faulty ones. "Promised" is the 95% interval that
`train` printed. Taught rows are the sum of three random draws of ten bad units, which are left out of the
escapes. The score was designed with both cars in view. Its one tuned setting, the share of quiet frames,
comes out the same on either car alone.
"""

import numpy as np

import edgeasd
from bench.parts.recordings import toycars
from bench.suite import Figure

TAUGHT, DRAWS = 10, 3


def passed(model, files):
    return np.array([each.verdict == "pass" for each in model.check(files)])


def part(flags):
    return f"{flags.sum()} of {len(flags)} ({flags.mean():.1%})"


def figure(name, model, rejected, escaped, target="", met=True):
    stated = model.summary.limit and model.summary.limit.chosen.rejected
    promised = f"{stated.low:.1%} to {stated.high:.1%}" if stated else "None"
    columns = {"Good units rejected": part(rejected), "Promised": promised, "Escapes": part(escaped)}
    if stated:
        target, met = f"Within the promise{target}", met and stated.low <= rejected.mean() <= stated.high
    return Figure(name, columns, target or "For comparison", met)


def measure(run):
    for car in toycars(run):
        good, bad = car / "test/normal", np.array(sorted((car / "test/anomaly").iterdir()))
        for percent in (None, 2, 5):
            model = edgeasd.train(car / "train", false_rejects=percent, limit=bool(percent))
            untaught = passed(model, list(bad))
            name = f"{car.name}, {percent}%" if percent else f"{car.name}, `--no-limit`"
            yield figure(name, model, ~passed(model, good), untaught)
        rejected, escaped, fewer = [], [], True
        for seed in range(1 if run.quick else DRAWS):
            taught, others = np.split(np.random.default_rng(seed).permutation(len(bad)), [TAUGHT])
            model = edgeasd.train(car / "train", false_rejects=5, bad=list(bad[taught]))
            rejected.append(~passed(model, good))
            escaped.append(passed(model, list(bad[others])))
            fewer &= escaped[-1].sum() < untaught[others].sum()
        name, target = f"{car.name}, 5%, ten taught", ", and fewer escapes in every draw"
        yield figure(name, model, np.concatenate(rejected), np.concatenate(escaped), target, fewer)
