"""Every Python example in the docs. A page's examples run in order, as one script."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hosting.support import hosting

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
SCRIPTS = {
    str(page.relative_to(ROOT)): "\n".join(found)
    for page in sorted(PAGES)
    if (found := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
}


def output_of(script, folder=ROOT, **environment):
    done = subprocess.run(
        [sys.executable, "-P", "-c", script],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.long
def test_the_page_on_python(prefect, serving):
    with serving("--local"):
        printed = output_of(SCRIPTS["docs/python.md"], PREFECT_API_URL=f"{prefect.url}/api")

    assert re.search(r"\{'level': \d\}\nCompleted\n$", printed)


@pytest.mark.slow
def test_the_page_on_search():
    assert "'cpu'" in output_of(SCRIPTS["docs/search.md"] + "print(assignments)")


@pytest.mark.long
def test_the_page_on_hosting(prefect, kubernetes, tmp_path):
    document = hosting(name="churn")
    document["metadata"]["namespace"] = kubernetes.kube.namespace
    (tmp_path / "churn.yaml").write_text(json.dumps(document))

    output_of(SCRIPTS["docs/hosting.md"], tmp_path)

    assert kubernetes.managed("churn").inspect().phase == "InService"


def test_no_other_page_has_any():
    assert set(SCRIPTS) == {"docs/hosting.md", "docs/python.md", "docs/search.md"}
