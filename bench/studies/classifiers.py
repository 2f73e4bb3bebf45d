"""F1 of the [supervised classifiers](evaluation.md#supervised-classifiers), in percent with 95% intervals.

On `mimii` each has only four faulty clips to learn from.
"""

from bench.parts.ranking import percent, tables, with_interval
from bench.parts.recordings import ranked_set
from bench.suite import Figure
from edgeasd.lab.supervised import classify
from edgeasd.model.recipe import load_recipe

RUNS = {"mimii-0dB": False, "drone": False, "mimii": False, "mimii, UBM-All": True}
"""Whether the machines share their i-vector space."""


def measure(run):
    found = {}
    for title, pooled in list(RUNS.items())[: 1 if run.quick else None]:
        dataset = ranked_set(run.data, title.partition(",")[0])
        found[title] = tables(classify(dataset, load_recipe("ivector-ocsvm"), pooled), dataset)
    for name, table in found["mimii-0dB"].items():
        columns = {title: with_interval(each[name].mean, "f1") for title, each in found.items()}
        yield Figure(f"`{name}`", columns, "90 on mimii-0dB", percent(table.mean, "f1") >= 90)
