"""Hosting files for tests, and each target as an outsider sees it."""

import json
import subprocess
from collections import Counter
from contextlib import contextmanager

from kubetrial.experiments.operations import lookup
from kubetrial.files import read_hosting
from kubetrial.hosting.run import HostingRun
from kubetrial.hosting.targets.support import check_support
from tests.support.kube import eventually
from tests.support.manifests import BUSYBOX

ROLE = "arn:aws:iam::123456789012:role/test"
IMAGE = "localhost/test-model:1"
READS = ("AssumeRole", "Describe", "Get", "List")
TINY = {"requests": {"cpu": "0.004"}, "limits": {"memory": "0.125Gi"}}


def container(answer, hostname="main", **fields):
    environment = [{"name": "ANSWER", "value": answer}]
    return {"containerHostname": hostname, "image": IMAGE, "environment": environment} | fields


def model(name, *containers, **fields):
    return {"name": name, "executionRoleArn": ROLE, "containers": [*containers]} | fields


def variant(name, model_name=None, weight=1, count=1, **fields):
    return {
        "variantName": name,
        "modelName": model_name or name,
        "instanceType": "ml.m5.large",
        "initialInstanceCount": count,
        "initialVariantWeight": weight,
    } | fields


def hosting(answer="v1", *, name="shop", count=1, options=None, **spec):
    settings = {"instanceTypes": {"ml.m5.large": TINY}} | (options or {})
    defaults = {
        "region": "us-east-1",
        "productionVariants": [variant("main", count=count)],
        "models": [model("main", container(answer))],
    }
    return {
        "apiVersion": "sagemaker.aws.amazon.com/v1",
        "kind": "HostingDeployment",
        "metadata": {
            "name": name,
            "annotations": {"kubetrial.dev/kubernetes": json.dumps(settings)},
        },
        "spec": defaults | spec,
    }


def split(a, b):
    return hosting(
        productionVariants=[variant("A", "main", a), variant("B", "next", b)],
        models=[model("main", container("v1")), model("next", container("v2"))],
    )


def source(uri, kind="S3Prefix", compression="None"):
    """A container's `modelDataSource`."""
    fields = {"s3Uri": uri, "s3DataType": kind, "compressionType": compression}
    return {"modelDataSource": {"s3DataSource": fields}}


def judged(document, target):
    """The warnings about a file on a target. Raises if the target refuses it."""
    file = read_hosting(document)
    return "\n".join(file.judge(check_support(file.deployment, target)))


def policy(variant_name="main", **fields):
    """The spec of a HostingAutoscalingPolicy."""
    metric = {"metricName": "CPUUtilization", "namespace": "/aws/sagemaker/Endpoints"}
    tracking = {
        "targetValue": 60,
        "customizedMetricSpecification": metric | {"statistic": "Average"},
    }
    return {
        "resourceId": [{"variantName": variant_name}],
        "minCapacity": 1,
        "maxCapacity": 4,
        "targetTrackingScalingPolicyConfiguration": tracking,
    } | fields


class World:
    """The verbs without Prefect, which costs seconds a run."""

    def __init__(self, kube, requests, target):
        self.kube, self.requests, self.target = kube, requests, target

    def prepare(self, document):
        return document

    def run(self, document, **options):
        file = read_hosting(self.prepare(document))
        options = {"target": self.target, "namespace": self.kube.namespace} | options
        return HostingRun.of_file(file, **options)

    def apply(self, document, **options):
        return self.run(document, **options).go()

    def managed(self, name="shop"):
        return lookup.managed(name, namespace=self.kube.namespace, context=None, local=False)

    def schedule(self):
        return self.managed().enforcement().go()

    def destroy(self, name="shop"):
        self.managed(name).destroy(print, purge=False)

    def models(self):
        return {obj["metadata"]["name"]: obj for obj in self.kube.list("models")}

    def writes(self):
        """An experiment renews its Lease all the while, so that does not count."""
        return [r for r in self.requests if not r.startswith("GET") and "/leases" not in r]

    @contextmanager
    def without_writes(self):
        before = self.writes()
        yield
        assert self.writes() == before


class OnKubernetes(World):
    """The Kubernetes target, as kubectl and a client pod see it."""

    cause = "cannot load the model"

    def census(self):
        found = self.kube.list(
            "models,deployments,services,replicasets,pods", "-l", "kubetrial.dev/owner"
        )
        # A ReplicaSet that has been replaced is removed by its controller, in its own time.
        return Counter(obj["kind"] for obj in found if obj["spec"].get("replicas") != 0)

    def expected(self, variants=1, models=1):
        each = dict.fromkeys(("Deployment", "Service", "ReplicaSet"), variants + 1)
        return Counter(each, Model=models, Pod=variants + 2)

    def versions(self):
        """What any write to one of our objects would change."""
        found = self.kube.list("models,deployments,services", "-l", "kubetrial.dev/owner")
        return {obj["metadata"]["uid"]: obj["metadata"]["resourceVersion"] for obj in found}

    def fleet(self):
        """What identifies the instances that run the models."""
        return {p["metadata"]["uid"] for p in self.kube.list("pods", "-l", "kubetrial.dev/variant")}

    def instances(self):
        return sum(d["status"]["readyReplicas"] for d in self.variants())

    def shares(self):
        answers = Counter(self.shell(f"for i in $(seq 50); do {self.post()}; echo; done").split())
        return {answer: count / 50 for answer, count in answers.items()}

    def sabotage(self):
        self.kube("delete", "deployments,services", "-l", "kubetrial.dev/owner", "--wait=false")

    def autoscale(self, count):
        name = self.variants()[0]["metadata"]["name"]
        self.kube("scale", f"deployment/{name}", f"--replicas={count}")
        self.kube("rollout", "status", f"deployment/{name}")

    def add_autoscaler(self):
        """One of someone else's."""
        name = self.variants()[0]["metadata"]["name"]
        self.kube("autoscale", f"deployment/{name}", "--name=theirs", "--max=9")

    def autoscalers(self):
        """The bounds of each."""
        specs = [obj["spec"] for obj in self.kube.list("hpa")]
        return [(spec["minReplicas"], spec["maxReplicas"]) for spec in specs]

    def occupy(self, name):
        self.kube("create", "service", "clusterip", name, "--tcp=80")
        return lambda: self.kube.get(f"service/{name}")

    def post(self, body="", options="", host="shop"):
        return f"timeout 20 wget -qO- {options} --post-data '{body}' http://{host}:8080/invocations"

    def shell(self, script, host="shop"):
        """Run a script in a pod, once the endpoint's Service has reached the node."""
        return self.kube(
            "exec", "-i", self.client(), "--", "sh", stdin=f"{self.reachable(host)}; {script}"
        )

    def reachable(self, host="shop"):
        ping = f"timeout 1 wget -qO /dev/null http://{host}:8080/ping 2>/dev/null"
        return f"for i in $(seq 30); do {ping} && break; sleep 0.3; done"

    def client(self):
        if not self.kube.get("pod/client"):
            grace = '--overrides={"spec": {"terminationGracePeriodSeconds": 0}}'
            self.kube("run", "client", f"--image={BUSYBOX}", grace)
            self.kube("wait", "pod/client", "--for=condition=Ready", "--timeout=90s")
        return "client"

    @contextmanager
    def under_load(self, body="", host="shop"):
        """Yields a list that ends up with each reply, and `dropped` for each that did not come."""
        request = f"{self.post(body, host=host)} || echo -n dropped; echo"
        loop = f"for i in $(seq 20000); do [ -e /tmp/stop ] && break; {request}; sleep 0.02; done"
        script = f"rm -f /tmp/stop; {self.reachable(host)}; {loop} > /tmp/replies"
        command = ["kubectl", "-n", self.kube.namespace, "exec", self.client(), "--", "sh", "-c"]
        replies = []
        with subprocess.Popen([*command, script]):
            try:
                eventually(lambda: self.kube(*command[3:], "cat /tmp/replies 2>/dev/null; true"))
                yield replies
            finally:
                self.kube(*command[3:], "touch /tmp/stop")
        replies += filter(None, self.kube(*command[3:], "cat /tmp/replies").splitlines())

    def variants(self):
        return self.kube.list("deployments", "-l", "kubetrial.dev/variant")


class OnSageMaker(World):
    """The SageMaker target, as the stand-in sees it."""

    cause = "did not pass the ping health check"

    def __init__(self, kube, requests, aws):
        super().__init__(kube, requests, "sagemaker")
        self.aws, self.region = aws, aws.regions["us-east-1"]

    @property
    def endpoint(self):
        (endpoint,) = self.region.objects["Endpoint"].values()
        return endpoint

    def prepare(self, document):
        return document | {"spec": document["spec"] | {"sageMakerEndpoint": self.aws.url}}

    def writes(self):
        sent = [call for call in self.aws.calls if not call.startswith(READS)]
        return super().writes() + sent

    def census(self):
        held = [(k, v) for region in self.aws.regions.values() for k, v in region.objects.items()]
        return Counter(
            [kind for kind, each in held for _ in each] + ["Record"] * len(self.models())
        )

    def expected(self, variants=1, models=1):
        return Counter(Endpoint=1, EndpointConfig=1, Model=models, Record=models)

    def fleet(self):
        return self.endpoint["EndpointConfigName"], self.aws.calls.count("UpdateEndpoint")

    def instances(self):
        return sum(each["CurrentInstanceCount"] for each in self.endpoint["ProductionVariants"])

    def shares(self):
        objects, live = self.region.objects, self.endpoint
        weights = {
            each["VariantName"]: each["CurrentWeight"] for each in live["ProductionVariants"]
        }
        shares = {}
        for each in objects["EndpointConfig"][live["EndpointConfigName"]]["ProductionVariants"]:
            answer = objects["Model"][each["ModelName"]]["PrimaryContainer"]["Environment"][
                "ANSWER"
            ]
            shares[answer] = weights[each["VariantName"]] / sum(weights.values())
        return shares

    def sabotage(self):
        for each in self.region.objects.values():
            each.clear()

    def autoscale(self, count):
        sizes = {"CurrentInstanceCount": count, "DesiredInstanceCount": count}
        self.endpoint["ProductionVariants"][0] |= sizes

    def add_autoscaler(self):
        """One of someone else's."""
        target = {
            "ServiceNamespace": "sagemaker",
            "ResourceId": f"endpoint/{self.endpoint['EndpointName']}/variant/main",
            "ScalableDimension": "sagemaker:variant:DesiredInstanceCount",
        }
        self.region.scaling.register_scalable_target(**target, MinCapacity=1, MaxCapacity=9)
        self.region.scaling.put_scaling_policy(
            **target, PolicyName="theirs", PolicyType="StepScaling"
        )

    def autoscalers(self):
        """The bounds of each."""
        targets = self.region.scaling.targets.values()
        return [(target["MinCapacity"], target["MaxCapacity"]) for target in targets]

    def sent(self, operation):
        return [request for name, request in self.aws.requests if name == operation]

    def occupy(self, name):
        theirs = {"EndpointConfigName": "theirs", "EndpointStatus": "InService"}
        self.region._create("Endpoint", EndpointName=name, LastModifiedTime=0, **theirs)
        return lambda: dict(self.region.objects["Endpoint"][name])

    @contextmanager
    def under_load(self):
        """What the endpoint would have answered at each call to the API."""
        replies = []
        self.aws.interfere = lambda operation: replies.extend(self.shares())
        yield replies
        self.aws.interfere = lambda operation: None
