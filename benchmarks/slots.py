"""How much of its time each of 16 namespaces spends inside a Job that sleeps for a minute.

Run it as `tools/with-cluster.sh python -m benchmarks.slots`. Each trial also patches and rolls out
a Deployment. Only whole cycles count, from one Job's start in a namespace to the next one's.
"""

import argparse
from collections import defaultdict
from itertools import pairwise

from benchmarks import harness
from benchmarks.harness import moment
from tests.support import manifests as m

_REPLICAS = 16


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure how busy kubetrial keeps its slots.")
    parser.add_argument("--waves", type=int, default=4, help="trials for each slot")
    parser.add_argument("--only-jobs", action="store_true", help="patch no Deployment")
    options = parser.parse_args()
    print(harness.machine())
    application = () if options.only_jobs else (m.workload(), m.service())
    script = f"{m.FETCH if application else 'echo size=$SIZE'}; sleep 60"
    with harness.namespace() as kube:
        source = m.experiment(
            kube.namespace,
            range(1, _REPLICAS * options.waves + 1),
            *application,
            trial={"jobTemplate": m.job(script)},
            patches=[m.container_patch()] if application else [],
            replicas=_REPLICAS,
            namespaceTemplate={"metadata": {"generateName": f"{kube.namespace}-"}},
        )
        trials = harness.run(source).trials
    jobs = defaultdict(list)
    for trial in trials:
        jobs[trial["namespace"]].append(
            (moment(trial["startTime"]), moment(trial["completionTime"]))
        )
    cycles = [pair for spans in jobs.values() for pair in pairwise(sorted(spans))]
    inside = sum(end - start for (start, end), _ in cycles)
    whole = sum(following - start for (start, _), (following, _) in cycles)
    print(
        f"{len(jobs)} slots, {len(cycles)} cycles: {inside / whole:.1%} inside a Job, "
        f"{(whole - inside) / len(cycles):.1f} s between Jobs"
    )
    print(harness.machine())


if __name__ == "__main__":
    main()
