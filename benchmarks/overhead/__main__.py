"""Time per trial beside a bare script's, and how soon an OOM kill is reported.

Run it as `tools/with-cluster.sh python -m benchmarks.overhead`.
"""

import argparse
import json
import re
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from benchmarks import harness
from benchmarks.harness import moment
from tests.support import manifests as m
from tests.support.kube import Kube

_JOB = m.job(f"{m.FETCH}; sleep 2")
_LOAD = m.job(f"{m.FETCH}; [ $SIZE = 1 ] || {{ wget -qO- http://web/cgi-bin/load; sleep 60; }}")
_DEATHS = (
    r"""jsonpath={.spec.containers[0].env[0].value} {.status.containerStatuses[0].*"""
    r""".terminated.finishedAt}{"\n"}"""
)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare kubetrial with a bare kubectl script.")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each side takes")
    parser.add_argument("--trials", type=int, default=6, help="trials in each turn")
    options = parser.parse_args()
    print(harness.machine())
    with harness.namespace() as kube:
        kube.apply(m.workload(), m.service())
        compare(kube, range(1, options.trials + 1), options.rounds)
        for when, seconds in oom_delays(kube).items():
            print(f"An OOM kill {when} is reported after at most {seconds:.1f} s")
    print(harness.machine())


def compare(kube: Kube, sizes: range, rounds: int) -> None:
    """The sides take turns, so that a drift in the machine's speed falls on both."""
    search = {"algorithm": "auto"}
    source = m.experiment(kube.namespace, sizes, trial={"jobTemplate": _JOB}, search=search)
    gaps: dict[str, list[float]] = {"bare script": [], "kubetrial": []}
    wrong, startups = dict.fromkeys(gaps, 0), []
    for _ in range(rounds):
        bare, ours = _bare(kube, sizes), harness.run(source)
        startups.append(moment(ours.trials[0]["startedAt"]) - ours.began)
        measured = [
            (moment(t["startedAt"]), int(t["assignments"]["size"]), t["values"].get("served"))
            for t in ours.trials
        ]
        for side, trials in zip(gaps, (bare, measured), strict=True):
            gaps[side] += (later[0] - earlier[0] for earlier, later in pairwise(trials))
            wrong[side] += sum(size != served for _, size, served in trials)
    for side, seconds in gaps.items():
        print(
            f"{side}: {fmean(seconds):.2f} s from one trial's start to the next "
            f"({min(seconds):.1f} to {max(seconds):.1f}), {wrong[side]} wrong values"
        )
    # The script's Job may start before the Service reaches the new pod, and then has to retry.
    mean, theirs = fmean(gaps["kubetrial"]), gaps["bare script"]
    print(f"Ratio: {mean / fmean(theirs):.2f}, or {mean / min(theirs):.2f} to the script's fastest")
    print(f"Start-up, until the first trial: {', '.join(f'{s:.1f} s' for s in startups)}")


def oom_delays(kube: Kube) -> dict[str, float]:
    """Kubernetes rounds the time of a kill down to the second, which counts against us."""
    sizes = {"at start-up": m.OOM, "under load": m.OOM_UNDER_LOAD}
    source = m.experiment(kube.namespace, [*sizes.values(), 1], trial={"jobTemplate": _LOAD})
    watch = ["kubectl", "-n", kube.namespace, "get", "pods", "-l", "app=web", "-w", "-o", _DEATHS]
    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True) as watching:
        try:
            lines = harness.run(source).lines
        finally:
            watching.terminate()
        deaths = [line.split() for line in watching.stdout or ()]
    return {
        when: next(at for at, line in lines if re.search(f"size={size} .*OOMKilled", line))
        - min(moment(time) for which, *times in deaths if which == str(size) for time in times)
        for when, size in sizes.items()
    }


def _bare(kube: Kube, sizes: range) -> list[tuple[float, int, float | None]]:
    pod = _JOB["spec"]["template"]["spec"] | {"restartPolicy": "Never"}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "bare-"}}
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(job | {"spec": {"template": {"spec": pod}}}, file)
        file.flush()
        command = [Path(__file__).with_name("bare.sh"), kube.namespace, file.name, *map(str, sizes)]
        output = subprocess.check_output(command, text=True)
    kube("delete", "jobs", "--all")
    rows = (line.replace("size=", "").split() for line in output.splitlines())
    return [(float(began), int(size), float(served)) for began, size, served in rows]


if __name__ == "__main__":
    main()
