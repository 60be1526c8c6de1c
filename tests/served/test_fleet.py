"""The fleet flow against `kubetrial serve`: from its form in a browser, and on a schedule."""

import json

import pytest

from tests.experiments.fleet.test_command import deploy
from tests.served.test_ui import open_form, open_tab, submit
from tests.support import light
from tests.support.browser import page_at
from tests.support.command import kubetrial, trials
from tests.support.kube import eventually


@pytest.mark.long
def test_a_fleet_is_started_from_the_form_and_shows_its_total(
    kube, prefect, api, serving, tmp_path
):
    loads = deploy(kube, tmp_path, web="200m", small="20m")

    def fill(**fields):
        form = open_form(page, prefect, api.deployment("fleet"))
        for title, value in fields.items():
            form.get_by_label(title).first.fill(value)
        assert "Property is type" not in form.inner_text()
        page.screenshot(path=tmp_path / "form.png", full_page=True)
        return submit(page, api)

    with serving("--flow=fleet", "--loads", loads), page_at(prefect.url) as page:
        _, mistaken = fill(Namespace=kube.namespace)
        counts = {"Number of workloads": "1", "Trials": "2", "Confirmation runs": "2"}
        run, ending = fill(Namespace=kube.namespace, **counts, **{"More options": "cpu-price: 100"})

        assert "with “Number of workloads” or “Label selector”" in mistaken["message"]
        assert ending["type"] == "COMPLETED", ending
        report = json.loads(kubetrial("report", "--json").stdout)
        assert report["provenSaving"] > 4
        open_tab(page, prefect, run, "Artifacts").get_by_text("Proven saving").first.click()
        page.get_by_text(
            f"Proven saving: {report['provenSaving']:.2f} USD a month"
        ).first.wait_for()
        page.get_by_role("cell", name="deployment/web").wait_for()
        page.screenshot(path=tmp_path / "total.png")
        page.get_by_role("link", name=f"Deployment {kube.namespace}/web").click()
        page.wait_for_url(f"**/flow-run/{api.subflows(run)[0]['id']}*")
        logs = open_tab(page, prefect, run, "Logs")
        logs.get_by_text("web: trial 1 (baseline) Completed").wait_for()
        kubetrial("report", "-o", tmp_path / "fleet.html")
        page.set_content((tmp_path / "fleet.html").read_text())
        page.get_by_role("heading", name=f"deployment/web in {kube.namespace}").wait_for()
        page.screenshot(path=tmp_path / "page.png", full_page=True)
    assert [each["name"] for each in api.subflows(run)] == ["deployment/web"]


@pytest.mark.long
def test_a_scheduled_fleet_redoes_only_the_workload_whose_load_changed(
    kube, api, serving, tmp_path
):
    loads = deploy(kube, tmp_path, web="200m", api="100m")
    options = ("-n", kube.namespace, "--budget=1", "--confirm=0", "--max-slowdown=50")

    def rounds():
        found = json.loads(kubetrial("list", "--json").stdout)
        return {each["name"]: each["round"] for each in found if each["phase"] == "Completed"}

    said = kubetrial("tune", "-l", "team=shop", *options, "--schedule=30s", "--loads", loads)
    with serving("--flow=fleet", "--loads", loads):
        eventually(lambda: rounds() == {"web": 1, "api": 1}, 400, every=5)
        light.load_file(tmp_path, "api", "echo p95_ms=5")
        eventually(lambda: rounds().get("api") == 2, 400, every=5)
        kubetrial("unschedule", "fleet-team=shop")

    assert f"kubetrial serve --loads {loads}" in said.stdout
    assert rounds() == {"web": 1, "api": 2}
    assert trials("api")[0]["values"]["p95_ms"] == 5
