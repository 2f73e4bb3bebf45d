"""Ranking figures, in percent."""

from bench.suite import Figure
from edgeasd.lab.figures import tabulate


def tables(done, dataset):
    """By recipe. An evaluation that left anything out gives no figure."""
    if done.problems:
        raise RuntimeError("\n".join(done.problems))
    return tabulate(done.outcomes, dataset)


def percent(row, metric):
    return 100 * row.estimates[metric].value


def with_interval(row, metric):
    found = row.estimates[metric]
    return f"{100 * found.value:.1f} ({100 * found.low:.1f} to {100 * found.high:.1f})"


def ranked(name, table, least_auc, least_pauc=0):
    mean = table.mean
    columns = {"AUC": with_interval(mean, "auc"), "pAUC": with_interval(mean, "pauc")}
    met = percent(mean, "auc") >= least_auc and percent(mean, "pauc") >= least_pauc
    machines = [(row.name, f"AUC {percent(row, 'auc'):.0f}", True) for row in table.machines]
    target = f"AUC {least_auc:g}" + f", pAUC {least_pauc:g}" * bool(least_pauc)
    return Figure(name, columns, target, met, machines)
