"""Real applications, each with a load test and with rare work that the test leaves out."""

import base64
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.kube import Kube
from tests.support.node import on_node

EXAMPLES = Path(__file__).parents[1] / "examples"
CURL = ("curl", "--noproxy", "*", "-fsS", "--max-time", "120", "-o", "/dev/null")


def read_and_push_large_files(kube: Kube, address: str) -> None:
    on_node(kube, *CURL, f"http://{address}/boss/lib/src/branch/main/_pydecimal.py")
    with tempfile.TemporaryDirectory() as folder:
        git = ("git", "-C", folder, "-c", "http.proxy=", "-c", "user.name=a", "-c", "user.email=a")
        on_node(kube, *git, "clone", "-q", f"http://boss:test-only@{address}/boss/lib.git", ".")
        Path(folder, "notes.txt").write_bytes(base64.encodebytes(os.urandom(2**20)))
        for step in (("add", "."), ("commit", "-qm", "Add notes"), ("push", "-q")):
            on_node(kube, *git, *step)


def preview_a_long_page(kube: Kube, address: str) -> None:
    table = "{|\n" + "".join(f"|-\n| [[Page {row}]] || {row}\n" for row in range(15_000)) + "|}"
    form = ("-d", "action=parse&format=json&contentmodel=wikitext", "--data-urlencode", "text@-")
    on_node(kube, *CURL, *form, f"http://{address}/api.php", stdin=table)


def open_many_sessions(kube: Kube, address: str) -> None:
    page = f"http://{address}/examples/servlets/servlet/SessionExample"
    basket = f"?dataname=basket&datavalue={'x' * 4000}"
    on_node(kube, "ab", "-q", "-k", "-n", "20000", "-c", "4", page + basket)


@dataclass(frozen=True)
class Application:
    """A Deployment of `examples/`, whose Service and main container have its name."""

    name: str
    folder: Path
    script: Path
    rare_work: Callable[[Kube, str], None]

    def deploy(self, kube: Kube) -> None:
        state = {"CLUSTER_STATE": str(Path(kube.kubeconfig).parent)}
        command = [str(self.folder / "up.sh"), kube.namespace]
        subprocess.run(command, env=os.environ | state, check=True, stdout=subprocess.DEVNULL)

    def address(self, kube: Kube) -> str:
        service = kube.get(f"service/{self.name}")["spec"]
        return f"{service['clusterIP']}:{service['ports'][0]['port']}"

    def serve_users(self, kube: Kube, seconds: int) -> None:
        """Send the load to the live pods, so that they have a history."""
        variables = (f"--env=BASE_URL=http://{self.address(kube)}", f"--env=LENGTH={seconds}s")
        on_node(kube, "k6", "run", "--quiet", "--no-usage-report", *variables, self.script)

    def survives_rare_work(self, kube: Kube) -> bool:
        # For a moment after a rollout, the Service still leads to the pod that has gone.
        patient = ("--connect-timeout", "1", "--retry", "20", "--retry-all-errors", "--no-fail")
        on_node(kube, *CURL, *patient, f"http://{self.address(kube)}/")
        try:
            self.rare_work(kube, self.address(kube))
        except subprocess.CalledProcessError:
            return False
        (pod,) = kube.list("pods", "-l", f"app={self.name}")
        return all(status["restartCount"] == 0 for status in pod["status"]["containerStatuses"])


APPLICATIONS = {
    "gitea": Application(
        "gitea", EXAMPLES / "stack", EXAMPLES / "stack/load/gitea.js", read_and_push_large_files
    ),
    "wiki": Application("wiki", EXAMPLES / "wiki", EXAMPLES / "wiki/load.js", preview_a_long_page),
    "tomcat": Application(
        "tomcat", EXAMPLES / "tomcat", EXAMPLES / "tomcat/load.js", open_many_sessions
    ),
}
