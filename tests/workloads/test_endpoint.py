"""Where plain requests go."""

import pytest

from kubetrial.errors import InputError
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.discovery import Workload, workload_named
from kubetrial.workloads.endpoint import endpoint_of
from kubetrial.workloads.options import WorkloadOptions
from tests.workloads.support import Drafted, service, workload


def endpoint(obj, services, **options):
    found = Workload(obj, services)
    return endpoint_of(found, main_container(found, None), WorkloadOptions(**options))


PORTS = [{"name": "main", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}]
PROBED = {"ports": PORTS, "readinessProbe": {"httpGet": {"port": "main", "path": "ready?a=b c"}}}
HEALTH = {"ports": PORTS, "readinessProbe": {"httpGet": {"port": 9090, "path": "/healthz"}}}
SECURE = {"livenessProbe": {"httpGet": {"port": 8080, "scheme": "HTTPS"}}}
MAIN, METRICS = {"port": 81, "targetPort": "main"}, {"port": 80, "targetPort": "metrics"}


@pytest.mark.parametrize(
    ("container", "services", "options", "url"),
    [
        (PROBED, [service("web", METRICS, MAIN)], {"path": "/a?b c"}, "http://web:81/a?b%20c"),
        (PROBED, [service("web", MAIN)], {"path": "/$(A)"}, "http://web:81/%24%28A%29"),
        (HEALTH, [service("web", METRICS), service("b", MAIN)], {}, "http://b:81/"),
        (HEALTH, [service("web", MAIN, METRICS)], {"service": "web:80"}, "http://web:80/"),
        (SECURE, [service()], {}, "https://web:80/"),
        ({}, [service("web", clusterIP="None"), service("b")], {}, "http://b:80/"),
        ({}, [service("web", clusterIP="None")], {}, "http://web:8080/"),
        ({}, [], {}, "http://kubetrial-web:8080/"),
    ],
)
def test_load_goes_to_the_applications_own_port(container, services, options, url):
    assert endpoint(workload(**container), services, **options).url == url


def test_a_missing_service_comes_with_the_file_and_the_probes_host_is_sent():
    probe = {"httpGet": {"port": 8080, "httpHeaders": [{"name": "Host", "value": "shop.test"}]}}

    drafted = Drafted(workload(readinessProbe=probe), services=[])

    own, _ = drafted.experiment.resources
    assert own["spec"] == {"selector": {"app": "web"}, "ports": [{"port": 8080}]}
    assert drafted.load["env"]["URL"] == "http://kubetrial-web:8080/"
    assert drafted.load["env"]["HEADER_1"] == "Host: shop.test"


def test_with_no_http_port_only_memory_is_tuned():
    database = workload(ports=[{"containerPort": 5432}, PORTS[1]], readinessProbe=None)

    services = [service("db", {"port": 5432}, METRICS)]

    drafted = Drafted(database, services, {"path": None}, copy=False)

    assert [name for name, each in drafted.parameters.items() if not each.constant] == ["memory"]
    assert "no HTTP port" in drafted.warnings
    with pytest.raises(InputError, match="--job"):  # a copy would have no traffic at all
        Drafted(database, services, {"path": None})


def test_wrong_names_are_answered_with_the_right_ones():
    with pytest.raises(InputError, match="choose from web:80"):
        endpoint(workload(), [service()], service="web:81")
    with pytest.raises(InputError, match="it has web"):
        main_container(Workload(workload()), "app")
    with pytest.raises(InputError, match="deployment/NAME"):
        workload_named("pod/web", "shop")
