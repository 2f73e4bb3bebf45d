"""How well `default` ranks faults above healthy sound, in percent with 95% intervals, by
[`evaluate`](evaluation.md).

`mimii` is eight machines in noise 6 dB louder, with 10 normal and 5 faulty clips each, and `mimii-0dB` is one
fan with 20 and 20. The noisy drone is ten draws of MIMII's normal clips, 12 dB louder than its flights. The
brief sounds are synthetic faults: 0.3 s of a tone or an everyday sound in each window of a healthy slider.
"""

from bench.parts.ranking import ranked, tables
from bench.parts.recordings import ranked_set
from edgeasd.lab.evaluation import evaluate
from edgeasd.model.recipe import load_recipe

LEAST_AUC = {"mimii": 88, "mimii-0dB": 85, "noisy drone": 90, "brief sounds": 70.6}


def measure(run):
    for name, least in LEAST_AUC.items():
        dataset = ranked_set(run.data, name)
        yield ranked(name, tables(evaluate(dataset, [load_recipe()]), dataset)["default"], least)
