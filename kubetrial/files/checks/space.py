"""Parameters, baselines and constraints: is there a space to search, and is the baseline in it?"""

from collections.abc import Iterator
from contextlib import suppress

from kubetrial.files.checks.names import check_unique
from kubetrial.files.problems import Finding, warning
from kubetrial.files.syntax import Path, suggestion
from kubetrial.files.templates import spell, variable_name
from kubetrial.spec import Constraint, Experiment, Parameter

_PARAMETERS = ("spec", "parameters")
_LARGEST = 2**63 - 1


def check_parameters(experiment: Experiment) -> Iterator[Finding]:
    parameters = experiment.spec.parameters
    if not parameters:
        yield Finding(_PARAMETERS, "the experiment has no `parameters`; add one to tune")
    yield from check_unique([p.name for p in parameters], _PARAMETERS, "parameter")
    variables: dict[str, str] = {}
    for index, parameter in enumerate(parameters):
        path, name = (*_PARAMETERS, index), parameter.name
        variable = variable_name(name)
        if (other := variables.setdefault(variable, name)) != name:
            yield Finding(path, f"`{other}` and `{name}` would both be ${variable}; rename one")
        if name.strip() and ("=" in name or not all("!" <= letter <= "~" for letter in name)):
            problem = f"{name!r} cannot name an environment variable"
            yield Finding((*path, "name"), f"{problem}; use ASCII without spaces or `=`")
        faults = list((_check_categories if parameter.values else _check_range)(parameter, path))
        yield from faults
        unbounded = not (faults or parameter.values or "min" in parameter.model_fields_set)
        if unbounded and experiment.dialect == "jinja":  # older files leave a 0 out
            yield warning(path, f"`{name}` has no `min`, so it is taken as 0; add it")
        if not any(fault.fatal for fault in faults):
            yield from _check_baseline(parameter, (*path, "baseline"))
        yield from _check_role(parameter, parameters, path)


def describe(parameter: Parameter) -> str:
    """What a parameter admits, to follow "use"."""
    if parameter.values:
        return f"one of {', '.join(parameter.values)}"
    sort = "a number" if parameter.kind == "float" else "a whole number"
    return f"{sort} from {spell(parameter.min)} to {spell(parameter.max)}"


def _check_categories(parameter: Parameter, path: Path) -> Iterator[Finding]:
    for field in ("min", "max", "step", "type", "scale"):
        if getattr(parameter, field) != Parameter.model_fields[field].default:
            yield Finding((*path, field), f"`{field}` does not go with `values`; keep one of them")
    seen = set()
    for index, value in enumerate(parameter.values):
        if value in seen:
            yield Finding((*path, "values", index), f"{value!r} is listed twice; remove one")
        seen.add(value)


def _check_range(parameter: Parameter, path: Path) -> Iterator[Finding]:
    name, low, high, step = parameter.name, parameter.min, parameter.max, parameter.step
    given = parameter.model_fields_set
    if not given & {"min", "max"}:
        yield Finding(path, f"`{name}` has no range; give `min` and `max`, or `values`")
    elif low > high and "max" not in given:
        yield Finding(path, f"`{name}` has no `max`; add it")
    elif low > high:
        yield Finding((*path, "min"), f"`{name}` has `min` {low} above `max` {high}; swap them")
    elif parameter.kind == "int" and any(number % 1 for number in (low, high, step or 0)):
        yield Finding((*path, "type"), f"`{name}` is an int with fractions; use `type: float`")
    elif max(abs(low), abs(high)) > _LARGEST:
        yield Finding(path, f"`{name}` has a bound beyond 64 bits; use a larger unit")
    elif step is not None and (step <= 0 or 0 < (high - low) / step < 1 - 1e-9):
        yield Finding((*path, "step"), "`step` must be above 0 and at most `max - min`; correct it")
    elif parameter.scale == "log" and low <= 0:
        yield Finding(
            (*path, "scale"), "a log scale needs `min` above 0; raise it, or use `linear`"
        )


def _check_role(
    parameter: Parameter, parameters: tuple[Parameter, ...], path: Path
) -> Iterator[Finding]:
    if parameter.role not in ("cpu", "memory") and (
        parameter.containers or parameter.replicas_parameter
    ):
        problem = "only CPU and memory have `containers` or a `replicasParameter`"
        yield Finding(path, f"{problem}; add `role: cpu` or `role: memory`")
    if (parameter.role == "heap") != bool(parameter.memory_parameter):
        yield Finding(path, "`role: heap` and `memoryParameter` go together; give both, or neither")
    names = [other.name for other in parameters]
    partners = {
        "replicasParameter": parameter.replicas_parameter,
        "memoryParameter": parameter.memory_parameter,
    }
    for field, name in partners.items():
        if name and name not in names:
            fix = suggestion(name, names)
            yield Finding((*path, field), f"there is no parameter `{name}`; {fix}")


def _check_baseline(parameter: Parameter, path: Path) -> Iterator[Finding]:
    if parameter.baseline is not None and not parameter.admits(parameter.baseline):
        problem = f"the baseline {parameter.baseline!r} is not a value of `{parameter.name}`"
        yield Finding(path, f"{problem}; use {describe(parameter)}")


def check_space(experiment: Experiment) -> Iterator[Finding]:
    """The rules that hold between parameters, each of which is sound."""
    parameters = {parameter.name: parameter for parameter in experiment.spec.parameters}
    baseline = experiment.baseline
    for index, parameter in enumerate(parameters.values()):
        if baseline and parameter.baseline is None and not parameter.constant:
            problem = f"`{parameter.name}` has no `baseline`, but others do"
            yield Finding((*_PARAMETERS, index), f"{problem}; give one for all or for none")
    complete = all(p.baseline is not None or p.constant for p in parameters.values())
    if all(parameter.constant for parameter in parameters.values()):
        yield warning(_PARAMETERS, "every parameter is a constant, so there is nothing to search")
    yield from _check_candidate(experiment, parameters)
    sound: dict[Path, Constraint] = {}
    for index, constraint in enumerate(experiment.spec.constraints):
        path = ("spec", "constraints", index)
        yield from (faults := list(_check_constraint(constraint, parameters, path)))
        if not faults:
            sound[path] = constraint
            if baseline and complete and not constraint.holds(baseline):
                yield Finding(path, "the baseline breaks this constraint; correct one of them")
    yield from _check_satisfiable(sound, parameters)


def _check_candidate(experiment: Experiment, parameters: dict[str, Parameter]) -> Iterator[Finding]:
    path, baseline = ("spec", "search", "candidate"), experiment.baseline
    if (candidate := experiment.spec.search.candidate) is None:
        return
    if baseline is None or baseline | candidate == baseline:
        yield Finding(path, "the candidate is proven against a baseline; give one that differs")
    for name, value in candidate.items():
        if name not in parameters:
            fix = suggestion(name, parameters)
            yield Finding((*path, name), f"there is no parameter `{name}`; {fix}")
        elif not parameters[name].admits(value):
            fix = describe(parameters[name])
            yield Finding((*path, name), f"{value!r} is not a value of `{name}`; use {fix}")
    known = baseline and candidate.keys() <= parameters.keys()
    if baseline and known and all(parameters[n].admits(v) for n, v in candidate.items()):
        with suppress(KeyError, ValueError):  # a faulty constraint has an error of its own
            if not all(rule.holds(baseline | candidate) for rule in _whole(experiment)):
                yield Finding(path, "the candidate breaks a constraint; correct one of them")


def _whole(experiment: Experiment) -> list[Constraint]:
    return [rule for rule in experiment.spec.constraints if rule.order or rule.sum]


def _check_constraint(
    constraint: Constraint, parameters: dict[str, Parameter], path: Path
) -> Iterator[Finding]:
    names: dict[Path, str] = {}
    if constraint.order and not constraint.sum:
        names["order", "lowerParameter"] = constraint.order.lower_parameter
        names["order", "upperParameter"] = constraint.order.upper_parameter
        if len(set(names.values())) == 1:
            yield Finding(path, "the constraint orders a parameter with itself; name another")
    elif constraint.sum and constraint.sum.parameters and not constraint.order:
        names = {("sum", "parameters", i): t.name for i, t in enumerate(constraint.sum.parameters)}
    else:
        yield Finding(
            path, "a constraint is one `order`, or one `sum` of parameters; give just one"
        )
    for place, name in names.items():
        if name not in parameters:
            fix = suggestion(name, parameters)
            yield Finding((*path, *place), f"there is no parameter `{name}`; {fix}")
        elif parameters[name].values:
            yield Finding((*path, *place), f"`{name}` is categorical; constrain only numbers")


def _check_satisfiable(
    constraints: dict[Path, Constraint], parameters: dict[str, Parameter]
) -> Iterator[Finding]:
    """Narrow the ranges by each constraint in turn, which finds all but subtle contradictions."""
    ranges = {name: [float(p.min), float(p.max)] for name, p in parameters.items()}
    for path, constraint in [*constraints.items()] * 3:
        weights, limit = constraint.inequality
        least = {name: weight * ranges[name][weight < 0] for name, weight in weights.items()}
        slack = limit - sum(least.values())
        if slack < -1e-9 * max(abs(limit), 1):
            fix = "widen the ranges, or check the constraint's direction"
            yield Finding(
                path, f"no values of {', '.join(weights)} can meet this constraint; {fix}"
            )
            return
        for name, weight in weights.items():
            if weight:
                tighter = min if weight > 0 else max
                reach = (least[name] + max(slack, 0)) / weight
                ranges[name][weight > 0] = tighter(ranges[name][weight > 0], reach)
