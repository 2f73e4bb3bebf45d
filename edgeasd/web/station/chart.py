"""The chart of a station's scores: a dot for each unit, and a running median that shows a batch drifting."""

from collections.abc import Sequence
from itertools import groupby
from statistics import median

from edgeasd.events.verdicts import UnitResult
from edgeasd.state.history import epoch_s
from edgeasd.state.unit_yield import RUN
from edgeasd.web.charts import Axis, Chart, Span, even_ticks, score_axis
from edgeasd.wording import moment, number

HIGHEST = 4.0
"""Times the threshold. A higher score is drawn at the edge, so that it does not flatten the good units."""


def scores_chart(results: Sequence[UnitResult]) -> Chart | None:
    if not (scored := [(r, r.score) for r in results if r.verdict != "unusable" and r.score is not None]):
        return None
    scores, threshold = [score for _, score in scored], scored[-1][0].threshold or 1.0
    low, high = scored[0][0].test - 1, scored[-1][0].test + 1
    ticks = even_ticks(low, high, "{:,.0f}".format, steps=[1] * (high - low <= 6))
    y = score_axis(min(scores), min(max(scores), HIGHEST * threshold), threshold)
    description = f"The scores of {len(scored)} tests, against a threshold of {number(threshold)}"
    chart = Chart(description, Axis(low, high, ticks, "Test"), y)
    for verdict, style in (("pass", "line dots"), ("fail", "line dots failed")):
        chart.draw(style, (([r.test] * 2, [score] * 2) for r, score in scored if r.verdict == verdict))
    for index, (_, group) in enumerate(groupby(scored, lambda each: each[0].model_id)):
        run, its_scores = zip(*group, strict=True)
        tests = [result.test for result in run]
        chart.draw("line threshold", [([tests[0] - 0.5, tests[-1] + 0.5], [run[-1].threshold] * 2)])
        medians = [median(its_scores[end - RUN : end]) for end in range(RUN, len(run) + 1)]
        chart.draw("line series colour1", [(tests[RUN - 1 :], medians)] if medians else [])
        if index:
            chart.columns.append(Span(tests[0] - 0.5, tests[0] - 0.5, "change"))
    chart.legend = [
        ("key-dot", "Pass"),
        ("key-dot failed", "Fail"),
        ("line series colour1", f"Median of {RUN}"),
        ("line threshold", "Threshold"),
        *[("column change", "Another model")] * bool(chart.columns),
    ]
    chart.readout = [
        (chart.x.place(r.test), f"{r.serial}\n{r.verdict}, {number(score)}\n{moment(epoch_s(r.time))}")
        for r, score in scored
    ]
    return chart
