"""The Helm release that a live object belongs to, and what Helm keeps of it in the cluster."""

import base64
import gzip
import json
import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kubetrial.files.syntax import as_yaml
from kubetrial.spec.objects import Object, Ref, annotations_of, dig, labels_of

if TYPE_CHECKING:
    from kubetrial.kube.client.api import Api

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Release:
    """A release's name and, if Helm's record of it could be read, its values and its chart."""

    name: str
    namespace: str
    values: Object | None = field(default=None, compare=False, repr=False)
    """Those that it was given, without the chart's defaults."""
    chart: Object | None = field(default=None, compare=False, repr=False)

    @property
    def chart_name(self) -> str | None:
        name: str | None = dig(self.chart, "metadata", "name")
        return name

    def unpack_chart(self, parent: Path) -> Path | None:
        """Helm's record has no subcharts, so a chart that needs them will not render from it."""
        if self.chart is None:
            return None
        folder = parent / self.namespace / self.name / Path(self.chart_name or "chart").name
        metadata = {k: v for k, v in self.chart["metadata"].items() if k != "dependencies"}
        stored = (*(self.chart.get("templates") or ()), *(self.chart.get("files") or ()))
        files = {each["name"]: base64.b64decode(each["data"] or "") for each in stored}
        files["Chart.yaml"] = as_yaml(metadata).encode()
        files["values.yaml"] = as_yaml(self.chart.get("values") or {}).encode()
        for name, data in files.items():
            if (path := (folder / name).resolve()).is_relative_to(folder):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
        return folder


def release_of(obj: Object) -> Release | None:
    """By Helm's annotations or, after `helm template` as Argo CD runs it, by the usual labels."""
    notes, labels = annotations_of(obj), labels_of(obj)
    name = notes.get("meta.helm.sh/release-name") or labels.get("app.kubernetes.io/instance")
    namespace = notes.get("meta.helm.sh/release-namespace") or Ref.of(obj).namespace
    return Release(name, namespace) if (name := name or labels.get("release")) else None


def as_installed(api: "Api", release: Release) -> Release:
    """With its values and chart, if there is a record of it that we may read."""
    from kubetrial.kube.client.transport import ApiError  # slow to import

    labels = f"owner=helm,status=deployed,name={release.name}"
    try:
        records = api.find(Ref("v1", "Secret", release.namespace), labels)
    except ApiError as error:
        if not error.denied:
            raise
        log.debug("may not read the record of release %s", release.name)
        return release
    if not records:
        return release
    latest = max(records, key=lambda record: int(labels_of(record)["version"]))
    packed = base64.b64decode(base64.b64decode(latest["data"]["release"]))
    record = json.loads(gzip.decompress(packed))
    return replace(release, values=record.get("config") or {}, chart=record["chart"])
