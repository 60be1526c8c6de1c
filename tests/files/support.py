"""A small valid experiment, and ways to vary it."""

import pytest
import yaml

from kubetrial.errors import InputError
from kubetrial.files import read_experiment

JINJA = "kubetrial.dev/v1"
GO = "optimize.stormforge.io/v1beta2"

SHOP = """\
apiVersion: optimize.stormforge.io/v1beta2
kind: Experiment
metadata:
  name: shop
spec:
  parameters:
  - name: cpu
    min: 100
    max: 2000
  metrics:
  - name: cost
    minimize: true
    query: "{{ mul .Values.cpu 2 }}"
  patches:
  - targetRef: {kind: Deployment, name: web}
    patch: |
      spec:
        # café
        replicas: {{ div .Values.cpu 100 }}
  trialTemplate:
    spec:
      jobTemplate:
        spec:
          template:
            spec:
              containers:
              - name: load
                image: wrk
"""


def document(version=GO, trial=None, **spec):
    """An experiment as a dict, with fields of its spec, or of its trials' spec, replaced."""
    defaults = {
        "parameters": [{"name": "cpu", "min": 100, "max": 2000}],
        "metrics": [{"name": "cost", "query": "1"}],
    }
    if trial is not None:
        defaults["trialTemplate"] = {"spec": trial}
    metadata = {"name": "shop"}
    return {
        "apiVersion": version,
        "kind": "Experiment",
        "metadata": metadata,
        "spec": defaults | spec,
    }


def with_spec(text, version=GO):
    """The same, with the fields written in YAML. `trial` stands for the trials' spec."""
    return document(version, **yaml.safe_load(text))


def job_with(**container):
    pod = {"containers": [{"name": "load", "image": "wrk", **container}]}
    return {"spec": {"template": {"spec": pod}}}


def read(source):
    return read_experiment(source).experiment


def errors(source, **options):
    with pytest.raises(InputError) as raised:
        read_experiment(source, **options)
    return str(raised.value).splitlines()


def only_error(source, **options):
    [error] = errors(source, **options)
    return error


def only_warning(source):
    [warning] = read_experiment(source).warnings
    return warning
