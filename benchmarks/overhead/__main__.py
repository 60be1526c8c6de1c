"""Time per trial beside a bare script's, for a pod that stops in 1 s and one that takes 30 s.

Run it as `tools/with-cluster.sh python -m benchmarks.overhead`. With `--oom` it measures instead
how soon an OOM kill is reported.
"""

import argparse
import json
import re
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks import harness
from benchmarks.harness import moment
from kubetrial.spec.objects import Object
from tests.support import manifests as m
from tests.support.kube import Kube

# The script's Job may start before the Service reaches the new pod. It tries again at once, and
# not after a connection's timeout, which would flatter kubetrial.
_FETCH = "for try in $(seq 50); do timeout 0.3 wget -qO- http://web/ && break; sleep 0.1; done"
_JOB = m.job(f"{_FETCH}; sleep 2")
_LOAD = m.job(f"{m.FETCH}; [ $SIZE = 1 ] || {{ wget -qO- http://web/cgi-bin/load; sleep 60; }}")
_DEATHS = (
    r"""jsonpath={.spec.containers[0].env[0].value} {.status.containerStatuses[0].*"""
    r""".terminated.finishedAt}{"\n"}"""
)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare kubetrial with a bare kubectl script.")
    parser.add_argument("--trials", type=int, default=4, help="trials of each side, for each stop")
    parser.add_argument("--stops", type=int, nargs="+", default=[1, 30], metavar="SECONDS")
    parser.add_argument("--oom", action="store_true", help="time the report of an OOM kill")
    options = parser.parse_args()
    print(harness.machine())
    for stop in options.stops[:1] if options.oom else options.stops:
        with harness.namespace() as kube:
            kube.apply(slow_to_stop(stop), m.service())
            if options.oom:
                for when, seconds in oom_delays(kube).items():
                    print(f"An OOM kill {when} is reported after at most {seconds:.1f} s")
            else:
                print(f"A pod that takes {stop} s to stop")
                compare(kube, range(1, options.trials + 1))
    print(harness.machine())


def slow_to_stop(seconds: int) -> Object:
    """The application goes on serving for that long after it is told to stop."""
    workload = m.workload(container={"lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}})
    workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = seconds + 5
    return workload


def compare(kube: Kube, sizes: range) -> None:
    """Each side's time runs from one trial's start to the next one's."""
    search = {"algorithm": "auto"}
    source = m.experiment(kube.namespace, sizes, trial={"jobTemplate": _JOB}, search=search)
    bare, ours = _bare(kube, sizes), harness.run(source)
    measured = [
        (moment(t["startedAt"]), int(t["assignments"]["size"]), t["values"].get("served"))
        for t in ours.trials
    ]
    medians = []
    for side, trials in (("bare script", bare), ("kubetrial", measured)):
        gaps = [later[0] - earlier[0] for earlier, later in pairwise(trials)]
        wrong = sum(size != served for _, size, served in trials)
        medians.append(median(gaps))
        print(
            f"  {side}: {medians[-1]:.2f} s a trial ({min(gaps):.1f} to {max(gaps):.1f}), "
            f"{wrong} wrong values"
        )
    startup = moment(ours.trials[0]["startedAt"]) - ours.began
    print(f"  Ratio of the medians: {medians[1] / medians[0]:.2f}. Start-up took {startup:.1f} s.")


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
