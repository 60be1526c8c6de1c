"""Every Python example in the docs. A page's examples run in order, as one script."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
SCRIPTS = {
    str(page.relative_to(ROOT)): "\n".join(found)
    for page in sorted(PAGES)
    if (found := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
}


def output_of(script, **environment):
    done = subprocess.run(
        [sys.executable, "-P", "-c", script],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_page_on_python(prefect, serving):
    with serving("--local"):
        printed = output_of(SCRIPTS["docs/python.md"], PREFECT_API_URL=f"{prefect.url}/api")

    assert re.search(r"\{'level': \d\}\nCompleted\n$", printed)


@pytest.mark.parametrize("page", sorted(SCRIPTS.keys() - {"docs/python.md"}))
def test_every_other_page(page):
    assert output_of(SCRIPTS[page])
