import random

from kubetrial import load_experiment
from kubetrial.experiments.totals import TrialTotals
from kubetrial.report import observation_of
from kubetrial.search import best_observed
from kubetrial.store import TrialRecord, TrialValue
from tests.support import manifests as m


def test_the_running_best_is_the_best_of_all_trials_so_far():
    metrics = [{"name": name, "type": "log", "query": r"(\d+)", "max": 7} for name in "ab"]
    experiment = load_experiment(m.local_experiment(sizes=range(1, 16), metrics=metrics))
    for rng in map(random.Random, range(20)):
        totals, trials = TrialTotals(experiment), []
        for number in range(1, 16):
            values = tuple(TrialValue(name=name, value=rng.randrange(10)) for name in "ab")
            fields = {"assignments": {"size": str(number)}, "values": values, "phase": "Completed"}
            trials.append(TrialRecord(number=number, role="search", **fields))
            totals.add(trials[-1])
            totals.decide(trials[-1])

            best = best_observed(experiment, list(map(observation_of, trials)))
            assert totals.best == (None if best is None else trials[best])
