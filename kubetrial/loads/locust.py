"""Load from the team's Locust file, which runs unchanged beside `assets/locust_run.py`."""

from kubetrial.loads.locust_files import IMAGE
from kubetrial.loads.metrics import DraftMetric, of_a_script, voiding
from kubetrial.loads.model import MOUNT, LoadPod, asset
from kubetrial.loads.scripts import Script
from kubetrial.workloads.options import WorkloadOptions

DEFAULT_USERS = 20


def metrics(options: WorkloadOptions) -> tuple[DraftMetric, ...]:
    return of_a_script(options, fell_behind=voiding("generator_saturated", 0))


def pod(script: Script, variables: dict[str, str], image: str | None = None) -> LoadPod:
    ours = {
        "kubetrial.sh": asset("locust.sh"),
        "kubetrial_run.py": asset("locust_run.py"),
        "kubetrial_report.py": asset("locust_report.py"),
    }
    variables = {"SCRIPT": script.entry.name, "LOCUST_USERS": str(DEFAULT_USERS)} | variables
    command, folder = ["sh", f"{MOUNT}/kubetrial.sh"], script.entry.parent.as_posix()
    return LoadPod(image or IMAGE, command, {**script.files, **ours}, folder, variables)
