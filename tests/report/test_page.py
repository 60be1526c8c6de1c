"""The report in a real browser, with the network off."""

import pytest

from kubetrial.cli import main
from tests.support import results as r
from tests.support.browser import chromium

pytestmark = pytest.mark.service

MARKUP = '</script><img src=x onerror="alert(1)"><a href="x">{{7*7}}%{x}</a>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def report(browser, tmp_path):
    """Writes and opens the report. It must log nothing, and ask for nothing but itself."""
    context = browser.new_context(offline=True, viewport={"width": 1150, "height": 800})
    context.set_default_timeout(180_000)
    page, file, trouble = context.new_page(), tmp_path / "report.html", []
    for event in ("console", "pageerror", "dialog", "request"):
        page.on(event, lambda what: trouble.append(getattr(what, "url", what)))

    def opened():
        assert main(["report", "tune", "-o", str(file)]) == 0
        page.goto(file.as_uri())
        page.wait_for_function("() => !document.querySelector('.chart:not(.js-plotly-plot)')")
        return page

    yield opened
    context.close()
    assert trouble == [file.as_uri()]


def column(page, index):
    return page.locator(f"#trials tbody td:nth-child({index})").all_inner_texts()


def drawn(chart):
    """The points of each trace, by its name."""
    return chart.evaluate("c => Object.fromEntries(c.data.map(t => [t.name, t.x]))")


def test_with_no_trials_it_says_so(report):
    r.store(r.sizing(), [])

    page = report()

    assert page.locator("h2").all_inner_texts() == ["No trial has ended yet."]


def test_with_one_trial_and_one_running_it_claims_nothing(report):
    experiment = r.sizing()
    running = r.trial(2, r.BASELINE | {"cpu": 100}, phase="Running").but(finished_at=None)
    r.store(experiment, [*r.searched(experiment, 1), running])

    page = report()

    assert "Unconfirmed: keep the baseline" in page.inner_text("#answer")
    assert page.locator(".saving").count() == 0
    assert drawn(page.locator("#front .chart"))["baseline"] == [18]
    assert "at least 8 configurations" in page.inner_text("#importance")
    assert column(page, 8) == ["Completed, recommended", "Running"]


def test_when_all_fail_it_gives_the_causes_and_logs_as_text(report):
    reasons = ["OOMKilled", "JobFailed", "OOMKilled"]
    trials = [
        r.trial(number, r.BASELINE, reason=reason, message=MARKUP, logs=MARKUP)
        for number, reason in enumerate(reasons, start=1)
    ]
    r.store(r.sizing(), trials)

    page = report()
    page.locator("#failures summary").first.click()

    assert "every trial failed, most often with OOMKilled" in page.inner_text("#answer")
    assert page.locator("#failures tbody tr").first.inner_text().split()[:4] == [
        "OOMKilled",
        "configuration",
        "2",
        "67%",
    ]
    assert page.locator("#failures pre").first.inner_text() == MARKUP
    assert page.locator("img, a").count() == 0


def test_three_objectives_are_shown_in_pairs_and_labels_stay_text(report):
    experiment = r.sizing(("a", MARKUP), metrics=[r.COST, r.LATENCY, r.THROUGHPUT])
    trials = r.store(experiment, r.searched(experiment, 30), conclude=True)[:30]
    losses = [
        (t.measured["cost"], t.measured["latency"], -t.measured["throughput"]) for t in trials
    ]
    unbeaten = [
        a for a in losses if not any(b != a and all(map(float.__le__, b, a)) for b in losses)
    ]

    page = report()
    charts = page.locator("#front .chart")
    charts.first.evaluate("c => Plotly.Fx.hover(c, c.data[0].x.map((_, i) => ({pointNumber: i})))")

    assert charts.count() == 3
    assert drawn(charts.first)["Pareto front"] == sorted(cost for cost, _, _ in unbeaten)
    assert MARKUP in page.text_content(".hoverlayer")
    assert MARKUP in column(page, 5)
    assert page.locator("img, a").count() == 0


@pytest.mark.parametrize("count", [30, pytest.param(1000, marks=pytest.mark.long)])
def test_a_whole_run_leads_with_its_saving_and_its_table_sorts(report, count):
    experiment = r.sizing(budget=count)
    trials = r.store(experiment, r.searched(experiment, count), conclude=True)
    cheapest = min(trial.measured["cost"] for trial in trials[-2:])
    its_runs = [cost for trial in trials if (cost := trial.measured["cost"]) == cheapest]

    page = report()
    shares = page.locator(".effects table").nth(1).inner_text().split()

    assert page.inner_text(".saving") == f"Saves {18 - cheapest:.2f} a month"
    assert "Proven gain" in page.inner_text("#answer h2")
    assert drawn(page.locator("#front .chart"))["recommended"] == its_runs
    assert shares[0] == "cpu"
    assert int(shares[1].rstrip("%")) > 85
    assert page.locator("#time tr").nth(2).inner_text().split()[::3] == ["load", "50%"]
    for descending in (False, True):
        page.get_by_role("button", name="cpu").click()
        expected = sorted((trial.assignments["cpu"] for trial in trials), reverse=descending)
        assert list(map(int, column(page, 3))) == expected


def test_what_the_answer_does_not_cover_is_said_once_and_beside_it(report):
    gap = "The load has no logins."
    experiment = r.sizing(scope={"gaps": [gap]})
    r.store(experiment, r.searched(experiment, 10), conclude=True)

    page = report()

    assert gap in page.inner_text("#answer")
    assert page.inner_text("body").count(gap) == 1


def test_values_have_units_and_fit_a_phone_and_what_is_left_out_is_named(report, tmp_path):
    parameters = [each.to_object() for each in r.sizing().spec.parameters]
    parameters[1]["unit"] = "MiB"
    metrics = [r.COST | {"unit": "USD"}, r.LATENCY | {"optimize": False, "max": 100, "unit": "ms"}]
    experiment = r.sizing(parameters=parameters, metrics=metrics)
    searched = r.searched(experiment, 30)
    only_a = [t.but(assignments=t.assignments | {"mode": "a"}) for t in searched]
    r.store(experiment, only_a, conclude=True)

    page = report()
    page.screenshot(path=tmp_path / "wide.png", full_page=True)
    answer, titles = (
        page.inner_text("#answer"),
        page.locator(".xtitle, .ytitle").all_text_contents(),
    )

    for value in ("800 millicores", "512 MiB", "18 USD a month", "at most 100 ms"):
        assert value in answer
    assert page.inner_text(".saving").endswith(" USD a month")
    headings = ["cpu (millicores)", "memory (MiB)", "mode", "cost (USD a month)", "latency (ms)"]
    assert page.locator("#trials th").all_inner_texts()[2:-1] == headings
    assert {title for title in titles if "(" not in title} == {"trial"}
    assert "mode is left out: every trial that gave values had mode=a" in page.inner_text(
        "#importance"
    )

    page.set_viewport_size({"width": 390, "height": 844})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")
    page.screenshot(path=tmp_path / "phone.png")
    edges = page.locator("#answer :is(td, code)").evaluate_all(
        "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    )
    assert max(edges) <= 390
    assert page.locator("#answer table").first.locator("td").last.is_visible()
