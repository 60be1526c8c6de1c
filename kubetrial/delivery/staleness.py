"""Refuses a result whose workload is no longer the one that was tried.

Sizes that were proven for one image say nothing of the next, and promoting them would overwrite
whatever somebody has set since, perhaps in an incident.
"""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from kubetrial.delivery.permanent_change import patched_objects
from kubetrial.delivery.promotion import Pair, Promotion
from kubetrial.delivery.tracking import has_pods, images_of
from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.spec.objects import Object, Ref, parse_quantity
from kubetrial.spec.objects.fields import FieldPath, at, describe, differences
from kubetrial.workloads.discovery import Workload, config_maps_of

_ROUNDING = Decimal("0.02")
"""A baseline is in whole millicores and MiB, and so may be this far from the live value."""


class OutOfDate(InputError):
    """The result is for another version of its workload."""


def refuse_if_stale(api: Api, promotion: Promotion) -> None:
    pairs = patched_objects(api, promotion.rendered)
    if any(differences(live, changed) for live, changed in pairs):
        problem = _other_version(api, promotion) or _other_number(api, promotion, pairs)
    else:  # The cluster has these settings already, so only the proof can be out of date.
        problem = _other_image_since_promotion(api, promotion)
    if problem:
        advice = "tune or check it again, as it is now"
        if not (promotion.findings.experiment.spec.scope.digest or promotion.is_named):
            advice += (
                f", or pass --trial {promotion.trial.number} if its baseline was meant to differ"
            )
        raise OutOfDate(f"{promotion.findings.record.name} is out of date: {problem}; {advice}")


def _other_version(api: Api, promotion: Promotion) -> str | None:
    """By the digest of the pods' spec and ConfigMaps, which `tune`, `check` and `init` record."""
    record, scope = promotion.findings.record, promotion.findings.experiment.spec.scope
    if not (scope.workload and scope.digest):
        return None
    named = scope.workload
    ref = Ref(named.api_version, named.kind, record.namespace, named.name)
    tried = api.get(ref)
    if tried is None:
        return f"{ref}, which it was tried on, is gone"
    if _digest(api, tried, _earlier_pairs(promotion)) != scope.digest:
        return f"the image, settings or ConfigMaps of {ref} have changed since it was tried"
    elsewhere = promotion.to and api.get(ref._replace(namespace=promotion.to))
    if elsewhere and images_of(elsewhere) != images_of(tried):
        return f"{Ref.of(elsewhere)} runs another image than {ref}, which it was tried on"
    return None


def _digest(api: Api, live: Object, earlier: list[Pair]) -> str:
    """The workload's digest without an earlier promotion from the same round."""
    ref, pod_spec = Ref.of(live), Workload(live).template["spec"]
    config_maps = config_maps_of(api, ref.namespace, pod_spec)
    for before, after in earlier:
        changed = Ref.of(after)
        if changed == ref and not differences(pod_spec, Workload(after).template["spec"]):
            live = before
        if changed.kind == "ConfigMap" and config_maps.get(changed.name) == after.get("data", {}):
            config_maps[changed.name] = before.get("data", {})
    return Workload(live, config_maps=config_maps).digest


def _other_number(api: Api, promotion: Promotion, pairs: list[Pair]) -> str | None:
    """A number that would be overwritten, and is not what the baseline ran with.

    This covers what the digest does not, such as replicas, and results that have no digest. A file
    that was written by hand may have any baseline, so there a named trial is let through.
    """
    has_digest = bool(promotion.findings.experiment.spec.scope.digest)
    if promotion.to or not promotion.baseline or (promotion.is_named and not has_digest):
        return None
    known = [obj for _, obj in patched_objects(api, promotion.baseline)]
    known += [after for _, after in _earlier_pairs(promotion)]
    for live, changed in pairs:
        versions = [obj for obj in known if Ref.of(obj) == Ref.of(live)]
        if live["kind"] == "Secret" or not versions:
            continue
        for path, (value, _) in differences(live, changed).items():
            is_digested = has_digest and has_pods(live) and "template" in path
            if not is_digested and all(_is_other(value, obj, path) for obj in versions):
                tried = at(versions[0], path)
                return f"{describe(path)} of {Ref.of(live)} is {value}, and was tried as {tried}"
    return None


def _is_other(value: Any, version: Object, path: FieldPath) -> bool:
    with suppress(ValueError, TypeError):
        number, expected = parse_quantity(value), parse_quantity(at(version, path))
        return abs(number - expected) > _ROUNDING * abs(expected)
    return False


def _other_image_since_promotion(api: Api, promotion: Promotion) -> str | None:
    earlier = promotion.earlier_in_round
    for workload in earlier.workloads if earlier else ():
        live = api.get(workload.ref)
        if live and images_of(live) != workload.images:
            return f"{workload.ref} runs another image than was tried"
    return None


def _earlier_pairs(promotion: Promotion) -> list[Pair]:
    earlier = promotion.earlier_in_round
    return list(earlier.pairs) if earlier else []
