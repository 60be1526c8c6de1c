"""Prefect's UI in a browser, against `kubetrial serve`."""

import json
import os
import re

import pytest

from kubetrial.blocks import Store
from kubetrial.flows.public import prefect_api
from kubetrial.waiting import Stop
from tests.hosting.support import hosting
from tests.support import manifests as m
from tests.support.browser import page_at
from tests.support.command import kubetrial, trials
from tests.support.kube import eventually


def open_form(page, prefect, deployment):
    page.goto(f"{prefect.url}/v2/deployments/deployment/{deployment['id']}/run")
    return page.get_by_role("tabpanel", name="Form")


def start(page):
    with page.expect_response(re.compile("/create_flow_run$")) as reply:
        page.get_by_role("button", name="Submit").click()
    return reply.value.json()


def submit(page, api):
    run = start(page)
    return run, eventually(lambda: api.ending(run), 240, every=1)


def open_tab(page, prefect, run, tab):
    page.goto(f"{prefect.url}/v2/runs/flow-run/{run['id']}")
    page.get_by_role("tab", name=tab).click()
    return page.get_by_role("tabpanel")


def is_cut_off(text):
    """Whether any element around the text hides a part of it."""
    return text.evaluate(
        """node => {
            const range = document.createRange();
            range.selectNodeContents(node);
            const text = range.getBoundingClientRect();
            for (let box = node; box.getAttribute("role") != "tabpanel"; box = box.parentElement) {
                const edge = box.getBoundingClientRect();
                if (text.right > edge.right + 1 || text.bottom > edge.bottom + 1) return true;
            }
            return false;
        }"""
    )


@pytest.mark.timeout(900)
def test_an_experiment_is_started_from_the_form_and_shows_its_results(
    prefect, api, serving, name, tmp_path
):
    script = (
        "echo p95=$(expr 100 + $SIZE).001; [ $SIZE != 3 ] || { echo '<b>too</b> *big*'; false; }"
    )
    metrics = [
        {"name": "cost", "minimize": True, "query": "{{ 20 - values.size | int * 4 }}"},
        {"name": "p95_ms", "type": "log", "query": r"p95=(\S+)", "optimize": False, "max": 104},
    ]
    source = m.local_experiment(script, (1, 2, 3, 4), name=name, metrics=metrics)
    with prefect_api(Stop()):
        Store(url=os.environ["KUBETRIAL_STORE"]).save(name)
    with serving("--local"), page_at(prefect.url) as page:
        form = open_form(page, prefect, api.deployment("experiment"))
        form.get_by_role("textbox").first.fill(source)
        form.get_by_label("Confirmation runs").fill("2")
        form.get_by_label("Run without a cluster").click()
        form.get_by_label("Select Pick").click()
        page.get_by_role("option", name=f"kubetrial-store/{name}").click()
        page.keyboard.press("Escape")
        page.get_by_label("Run Name").fill("before the sale")
        page.screenshot(path=tmp_path / "form.png", full_page=True)
        assert "Property is type" not in form.inner_text()
        run, ending = submit(page, api)

        assert ending["type"] == "COMPLETED", ending
        assert run["parameters"]["blocks"] == [f"kubetrial-store/{name}"]
        cards = open_tab(page, prefect, run, "Artifacts")
        page.get_by_text("before the sale").first.wait_for()
        for line in ("4 of 4 search trials", "confirmation run", "Recommended:", "size=2"):
            assert not is_cut_off(cards.get_by_text(line))
        page.screenshot(path=tmp_path / "run.png")
        advice = ("at most 104 ms", "Saves 4.00 a month", f"kubetrial promote {name} --local")
        for title, contents in (("Trials", ["JobFailed"]), ("Recommendation", advice)):
            cards.get_by_text(title, exact=True).click()
            for content in contents:
                page.get_by_text(content).first.wait_for()
            page.screenshot(path=tmp_path / f"{title}.png")
            if title == "Recommendation":
                command = re.search(r"kubetrial (report .*)", page.inner_text("body"))[1]
                elsewhere = {"KUBETRIAL_STORE": f"sqlite:///{tmp_path}/another.db"}
                reported = kubetrial(*command.split(), "--json", **elsewhere)
                assert json.loads(reported.stdout)["name"] == name
            page.go_back()

        logs = open_tab(page, prefect, run, "Logs")
        for line in (
            "trial 1 (baseline) Completed",
            "is 104.001, above its max of 104",
            "trial 4 Completed",
        ):
            logs.get_by_text(line).wait_for()
        page.screenshot(path=tmp_path / "logs.png")
        eventually(lambda: "Next: kubetrial promote" in scrolled(logs))
        page.screenshot(path=tmp_path / "logs-end.png")
        page.goto(f"{prefect.url}/v2/runs/flow-run/{api.subflows(run)[2]['id']}")
        page.get_by_text("<b>too</b> *big*").first.wait_for()
        page.screenshot(path=tmp_path / "failed.png")

        form = open_form(page, prefect, api.deployment("experiment"))
        form.get_by_role("tab", name="Pick a saved one").click()
        form.get_by_label("Select Pick a saved one").click()
        page.get_by_role("option", name=name).wait_for()
        page.screenshot(path=tmp_path / "saved.png")


def scrolled(panel):
    """The text of a long list, which the UI draws only as it comes into view."""
    panel.evaluate("p => p.querySelectorAll('*').forEach(e => e.scrollBy(0, 300))")
    return panel.inner_text()


@pytest.mark.long
def test_mistakes_name_the_fields_and_a_cancelled_run_goes_on_to_its_budget(
    prefect, api, serving, name, tmp_path
):
    hold = tmp_path / "hold"
    script = f"echo size=$SIZE; [ -e {hold} -o $SIZE = 1 ] || {{ touch {hold}; sleep 600; }}"
    source = m.local_experiment(script, (1, 2, 3, 4), name=name, budget=1)

    def fill(text, **fields):
        form = open_form(page, prefect, api.deployment("experiment"))
        form.get_by_role("textbox").first.fill(text)
        form.get_by_label("Run without a cluster").click()
        for title, value in {"Confirmation runs": "0", **fields}.items():
            form.get_by_label(title).first.fill(value)

    def shown(run, text, picture):
        logs = open_tab(page, prefect, run, "Logs")
        logs.get_by_text(text).first.wait_for()
        page.screenshot(path=tmp_path / f"{picture}.png")
        return logs.inner_text()

    with serving("--local"), page_at(prefect.url) as page:
        fill(source, Namespace="shop")
        said = shown(submit(page, api)[0], "“Run without a cluster” uses no cluster", "flags")
        fill("kind: Experiment\nspec:\n  budget: [1\n")
        said += shown(submit(page, api)[0], "“Experiment”, line", "yaml")
        assert not re.search(r"--\w|Failed\(|Error\(|<text>", said)

        fill(source, Trials="3")
        run = start(page)
        eventually(hold.exists, 240)
        page.goto(f"{prefect.url}/v2/runs/flow-run/{run['id']}")
        page.get_by_role("button", name="Open menu").first.click()
        page.get_by_role("menuitem", name="Cancel").click()
        page.get_by_role("alertdialog").or_(page.get_by_role("dialog")).get_by_role(
            "button", name=re.compile("Confirm|Cancel (flow )?run", re.IGNORECASE)
        ).click()
        assert eventually(lambda: api.ending(run), 120, every=1)["type"] == "CANCELLED"
        stopped = api.subflows(run)[1]
        assert eventually(lambda: api.ending(stopped))["type"] == "CANCELLED"
        assert "FAILED" not in api.tasks(stopped).values()
        shown(stopped, "Cancelled: trial 2 Interrupted", "cancelled")

        fill(source)
        run, ending = submit(page, api)
        assert ending["type"] == "COMPLETED", ending
        open_tab(page, prefect, run, "Artifacts").get_by_text("3 of 3 search trials").wait_for()
        page.screenshot(path=tmp_path / "resumed.png")
    assert [trial["phase"] for trial in trials(name)] == ["Completed"] * 3


@pytest.mark.long
def test_a_version_rolled_out_from_the_form_is_the_one_that_a_schedule_repairs(
    prefect, api, serving, kubernetes, tmp_path
):
    namespace, file = kubernetes.kube.namespace, tmp_path / "shop.json"
    file.write_text(json.dumps(hosting("v1")))
    unapplied = kubetrial("schedule", file, "--interval=20s", "-n", namespace, code=2)
    assert "run `kubetrial apply`" in unapplied.stderr
    kubernetes.apply(hosting("v1"))

    with serving(), page_at(prefect.url) as page:
        form = open_form(page, prefect, api.deployment("model-reconcile"))
        form.get_by_role("tab", name="Paste YAML").click()
        form.get_by_role("textbox").first.fill(json.dumps(hosting("v2"), indent=1))
        form.get_by_label("Namespace").fill(namespace)
        page.screenshot(path=tmp_path / "form.png")
        run, ending = submit(page, api)
        assert ending["type"] == "COMPLETED", ending
        page.goto(f"{prefect.url}/v2/runs/flow-run/{run['id']}")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_role("tabpanel").get_by_text("Models", exact=True).wait_for()
        page.screenshot(path=tmp_path / "run.png")
        page.close()

        kubetrial("schedule", file, "--interval=20s", "-n", namespace)
        fleet = kubernetes.fleet()
        kubernetes.sabotage()
        eventually(lambda: kubernetes.fleet() - fleet, 240, every=1)
        eventually(lambda: kubernetes.census() == kubernetes.expected(), 240, every=1)

        assert kubernetes.shares() == {"v2": 1}
