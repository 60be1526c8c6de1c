"""An experiment whose patch is for a HostingDeployment."""

import json

import pytest

from kubetrial.errors import InputError
from kubetrial.experiments.operations import cluster
from kubetrial.experiments.request import Request
from kubetrial.files import load_experiment
from kubetrial.hosting.tuning.backend import HostingBackend
from kubetrial.store import Busy
from tests.hosting.support import container, hosting
from tests.support import manifests as m
from tests.support.command import background, trials
from tests.support.kube import eventually
from tests.support.runs import Runner, run


def experiment(world, answers, script="echo size=1", count=2):
    spec = {
        "models": [{"name": "main", "containers": [container("{{ values.size }}")]}],
        "productionVariants": [{"variantName": "main", "initialInstanceCount": count}],
    }
    target = {"kind": "HostingDeployment", "name": "shop"}
    patch = {"targetRef": target, "patch": json.dumps({"spec": spec}, indent=1)}
    trial = {"jobTemplate": m.job(script)}
    return m.experiment(world.kube.namespace, answers, patches=[patch], trial=trial)


def test_each_trial_is_rolled_out_and_then_the_deployment_is_restored(sagemaker):
    names, served = sagemaker.apply(hosting("v1")), []

    def meddle(trial):
        served.append((sagemaker.shares(), sagemaker.instances()))
        assert sagemaker.managed().inspect(items=False).phase == "UnderExperiment"
        with sagemaker.without_writes():
            assert sagemaker.schedule() == {}
            with pytest.raises(Busy, match="under experiment tune"):
                sagemaker.apply(hosting("v2"))

    runner = Runner(experiment(sagemaker, (7, "broken")))
    runner.hooks["run"] = meddle
    runner.go()

    assert served == [({"7": 1}, 2)]
    outcomes = [(trial.phase, trial.reason) for trial in runner.trials]
    assert outcomes == [("Completed", ""), ("Failed", "RolloutFailed")]
    assert (sagemaker.shares(), sagemaker.instances()) == ({"v1": 1}, 1)
    with sagemaker.without_writes():
        assert sagemaker.schedule() == names


@pytest.mark.long
def test_an_experiment_that_could_not_work_is_refused_before_any_change(sagemaker):
    with pytest.raises(InputError, match="`kubetrial apply` it first"):
        run(experiment(sagemaker, (7,)))
    sagemaker.apply(hosting())

    with sagemaker.without_writes(), pytest.raises(InputError, match="initialInstanceCount"):
        run(experiment(sagemaker, (7,), count=0))
    sagemaker.add_autoscaler()
    with sagemaker.without_writes(), pytest.raises(InputError, match="an autoscaler owns"):
        run(experiment(sagemaker, (7,)))


@pytest.mark.parametrize(
    ("kind", "note"), [("Deployment", "not a HostingDeployment"), ("HostingDeployment", "")]
)
def test_a_patch_is_for_hosting_by_its_kind_alone(kube, kind, note):
    metadata = {"name": "shop", "annotations": {"note": f"{note} {{{{ values.size }}}}"}}
    patch = {"patch": json.dumps({"kind": kind, "metadata": metadata}, indent=1)}
    document = m.experiment(kube.namespace, (7,), patches=[patch])

    _, backend, _ = Request(load_experiment(document)).locate()

    assert isinstance(backend, HostingBackend) == (kind == "HostingDeployment")


@pytest.mark.long
def test_the_load_meets_each_trials_pods(kubernetes):
    kubernetes.apply(hosting("v1"))

    runner = run(experiment(kubernetes, (7, "broken", 8), kubernetes.post("size=")))

    found = {trial.assignments["size"]: trial.measured or trial.reason for trial in runner.trials}
    assert found == {"7": {"served": 7}, "broken": "CrashLoopBackOff", "8": {"served": 8}}
    assert kubernetes.shares() == {"v1": 1}
    assert kubernetes.census() == kubernetes.expected()


@pytest.mark.long
@pytest.mark.parametrize("rescuer", ["schedule", "sweep", "destroy"])
def test_a_killed_experiment_is_undone_by_whatever_comes_next(
    sagemaker, prefect, tmp_path, rescuer
):
    namespace = sagemaker.kube.namespace
    sagemaker.apply(hosting("v1"))
    (file := tmp_path / "experiment.yaml").write_text(experiment(sagemaker, (7,), "sleep 600"))
    with background("run", file):
        eventually(lambda: sagemaker.kube.list("jobs"), 180, every=1)
    assert (sagemaker.shares(), trials("tune")[0]["values"]) == ({"7": 1}, {})

    {
        "schedule": sagemaker.schedule,
        "sweep": lambda: cluster.sweep(namespace, None, print),
        "destroy": lambda: sagemaker.destroy("tune"),
    }[rescuer]()

    assert (sagemaker.shares(), sagemaker.instances()) == ({"v1": 1}, 1)
    assert sagemaker.census() == sagemaker.expected()
    assert sagemaker.managed().inspect().phase == "InService"
