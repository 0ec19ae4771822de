"""The runs that one effect needs for an interval of a given width, on random processes.

The width is what a plain randomised experiment on that factor reaches with about `runs` runs. It
is run as a campaign too, with the same stopping rule and no column but the outcome. `covered` is
the share of the 95% intervals that hold the true effect.

Options: seeds=4, first=0, runs=80.
"""

import numpy as np

import docause
from benchmarks.harness import print_table
from benchmarks.processes import Process

DOSE = 1.5


def truth(process, factor):
    """The effect, and the outcome's spread within an arm, with the other factors as in the log."""
    arms = [process.trial(factor, np.full(100_000, dose), day=0)["y"] for dose in (DOSE, -DOSE)]
    return arms[0].mean() - arms[1].mean(), np.sqrt((arms[0].var() + arms[1].var()) / 2)


class Rig:
    def __init__(self, process):
        self.process = process

    def run(self, experiment):
        ((factor, doses),) = experiment.runs.items()
        rows = self.process.trial(factor, np.array(doses))
        return {name: rows[name] for name in (factor, *experiment.measure)}


def compare(seed, runs):
    process = Process(seed)
    log = process.log()
    for factor in process.factors[:3]:
        effect, spread = truth(process, factor)
        question = f"E(y | do({factor}={DOSE})) - E(y | do({factor}={-DOSE}))"
        options = {"question": question, "precision": 4 * 1.96 * spread / runs**0.5, "run_cost": 1}
        figures = []
        for names in ((factor, "y"), log):
            costs = {name: process.costs[name] for name in names}
            rows = {name: log[name] for name in names}
            done = docause.run_campaign(rows, Rig(process), costs=costs, jobs=1, **options)
            low, high = docause.ask(done.found, question).interval
            figures += [sum(step.experiment.rows for step in done.steps), low < effect < high]
        yield figures


def main(options):
    stated = {name: int(value) for name, value in (option.split("=") for option in options)}
    seeds = range(stated.get("first", 0), stated.get("first", 0) + stated.get("seeds", 4))
    results = [own for seed in seeds for own in compare(seed, stated.get("runs", 80))]
    means = np.mean(results, axis=0).tolist()
    header = ["effects", "plain: runs", "covered", "docause: runs", "covered", "ratio"]
    print_table(header, [(len(results), *means, means[2] / means[0])])
