"""The Helm charts of a run's setup tasks, each downloaded once for all its trials."""

import tempfile
import threading
from pathlib import Path

from kubetrial.kube.client.helm import Helm
from kubetrial.spec import SetupTask


class ChartCache:
    """Keeps downloaded charts in a temporary folder until it is closed."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="kubetrial-charts-")
        self._charts: dict[tuple[str, str, str], Path] = {}
        self._fetching = threading.Lock()

    def path(self, helm: Helm, directory: str, task: SetupTask) -> Path:
        """Where the task's chart is on disk. A relative path starts from `directory`."""
        key = (task.helm_chart, task.helm_repository, task.helm_chart_version)
        with self._fetching:
            if key not in self._charts:
                self._charts[key] = helm.fetch(task, directory, Path(self._folder.name))
            return self._charts[key]

    def close(self) -> None:
        self._folder.cleanup()
