"""A week: does it name parameters that exist, and has every trial a plan?"""

from collections.abc import Iterator

from kubetrial.files.problems import Finding
from kubetrial.files.syntax import suggestion
from kubetrial.spec import Experiment, Parameter
from kubetrial.spec.week import DERIVED_VALUES, MOST_PLANS, Week

_WEEK = ("spec", "week")


def check_week(experiment: Experiment) -> Iterator[Finding]:
    week = experiment.spec.week
    if week is None:
        return
    if not any(week.traffic):
        yield Finding((*_WEEK, "traffic"), "the traffic is 0 throughout; give a week that has some")
    if week.autoscaler.max_replicas < week.autoscaler.min_replicas:
        problem = "`maxReplicas` is below `minReplicas`; copy both from today's HPA"
        yield Finding((*_WEEK, "autoscaler", "maxReplicas"), problem)
    if experiment.baseline is None:
        yield Finding(_WEEK, "a week is compared with today; give each parameter a `baseline`")

    parameters = {parameter.name: parameter for parameter in experiment.spec.parameters}
    for name in DERIVED_VALUES:
        if name in parameters:
            yield Finding(_WEEK, f"the week decides `{name}`; remove the parameter of that name")
    numeric = [name for name, parameter in parameters.items() if not parameter.values]
    if any(isinstance(amount, int) and amount <= 0 for amount in week.request):
        yield Finding((*_WEEK, "request"), "a request must be above 0; leave that one out")
    named = [("request", amount) for amount in week.request if isinstance(amount, str)]
    for field, name in (*named, ("podsParameter", week.pods_parameter)):
        if name not in numeric:
            problem = f"there is no numeric parameter `{name}`; {suggestion(name, numeric)}"
            yield Finding((*_WEEK, field), problem)
        elif parameters[name].min <= 0:
            yield Finding((*_WEEK, field), f"`{name}` may be 0; give it a `min` of 1 or more")
    if week.pods_parameter in numeric:
        yield from _check_plans(week, parameters[week.pods_parameter])


def _check_plans(week: Week, pods: Parameter) -> Iterator[Finding]:
    path = (*_WEEK, "podsParameter")
    if pods.kind != "int":
        yield Finding(path, f"`{pods.name}` counts pods; give it whole numbers")
    elif (pods.max - pods.min) / (pods.step or 1) >= MOST_PLANS:
        yield Finding(path, f"`{pods.name}` has over {MOST_PLANS} values; give it a `step`")
    if not week.plans:
        return
    if max(plan.peak_pods for plan in week.plans) < pods.max or week.mean_pods_today is None:
        problem = f"the plans must reach {pods.max} pods, and come with `meanPodsToday`"
        yield Finding((*_WEEK, "plans"), f"{problem}; remove them to have them worked out")
