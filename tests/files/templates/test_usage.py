"""A trial's measured usage, in both dialects."""

from datetime import timedelta

import pytest

from kubetrial.files.templates import QueryContext, TemplateError, Window, render_query
from kubetrial.spec import API_VERSION as JINJA
from kubetrial.spec.usage import UNMEASURED, ContainerUsage, PodCount, TrialUsage
from tests.files.support import GO
from tests.files.templates.support import START, experiment_of, trial_of

WEB = {"workload": "web", "kind": "Deployment"}
USED = TrialUsage(
    (
        ContainerUsage(**WEB, container="app", cpu_millicores=80, peak_memory_mib=50.5),
        ContainerUsage(**WEB, container="proxy", cpu_millicores=5),
    ),
    (PodCount(**WEB, mean=2.5, min=1, max=4, pod_seconds=150),),
    startup_seconds=7,
)


def query(version, text, usage=USED):
    window = Window(START, START + timedelta(seconds=60))
    context = QueryContext(trial_of(version=version), window, None, list, usage)
    return render_query(experiment_of(version), f"{{{{ {text} }}}}", context)


@pytest.mark.parametrize(
    ("jinja", "go", "value"),
    [
        ("startup_seconds", ".StartupSeconds", "7"),
        ("usage('web', 'app').peak_memory_mib", '(usage . "web" "app").PeakMemoryMiB', "50.5"),
        ("usage('web').cpu_millicores", '(usage . "web").CPUMillicores', "85"),
        ("usage('web').mean_pods * 2", 'mulf (usage . "web").MeanPods 2', "5"),
        ("usage('web').pod_seconds", '(usage . "web").PodSeconds', "150"),
        (
            "usage('web').peak_memory_mib | default(9)",
            '(usage . "web").PeakMemoryMiB | default 9',
            "9",
        ),
    ],
)
def test_usage_is_there_for_queries(jinja, go, value):
    assert (query(JINJA, jinja), query(GO, go)) == (value, value)


@pytest.mark.parametrize(
    ("version", "text", "said"),
    [
        (JINJA, "usage('web').throttled_share", "`throttled_share` could not be measured"),
        (GO, '(usage . "web").ThrottledShare', "`throttled_share` could not be measured"),
        (JINJA, "usage('wbe').mean_pods", "only of web/app, web/proxy"),
        (JINJA, "usage('web').mean_pod", "did you mean `mean_pods`"),
        (JINJA, "usage()", "takes a workload's name"),
    ],
)
def test_what_is_unknown_or_misspelt_is_never_zero(version, text, said):
    with pytest.raises(TemplateError, match=said):
        query(version, text)


def test_an_unknown_start_up_time_takes_a_default():
    assert query(JINJA, "startup_seconds | default(3)", UNMEASURED) == "3"
    with pytest.raises(TemplateError, match="could not be measured"):
        query(JINJA, "startup_seconds", UNMEASURED)
