"""The fleet's and the scan's pages on a phone, in a real browser."""

import pytest

from kubetrial.experiments.fleet.report import FleetReport, WorkloadOutcome
from kubetrial.spec.cost import Prices
from kubetrial.spec.objects import Ref
from kubetrial.store import now
from kubetrial.store.fleets import FleetMember, FleetRecord
from kubetrial.workloads.reservation import Reservation
from kubetrial.workloads.scan.page import as_html
from kubetrial.workloads.scan.ranking import RankedWorkload
from kubetrial.workloads.scan.run import Scan
from tests.report.test_usage import studied
from tests.support.browser import page_at

WIDTH = 390
REF = Ref("apps/v1", "Deployment", "payments-production", "recommendation-service")


def fleet_page():
    member = FleetMember(ref=REF, estimated_saving=1234.5, state="tuned")
    record = FleetRecord(cluster="https://c", selection="-A", started_at=now(), members=(member,))
    return FleetReport(record, [WorkloadOutcome(member, studied(growth=0)[1])]).as_html()


def scan_page():
    row = RankedWorkload(
        ref=REF,
        monthly_cost=1234.5,
        estimated_saving=0,
        risks=("throttled",),
        reason=None,
        reserved=Reservation(500, 2048),
        usage=None,
    )
    return as_html(Scan([row], [], "production", now(), Prices(currency="EUR")))


@pytest.mark.service
@pytest.mark.parametrize(("html", "heading"), [(fleet_page, "estimated"), (scan_page, "cost")])
def test_each_amount_is_in_view_under_its_own_heading(html, heading, tmp_path):
    with page_at("about:") as page:
        page.set_viewport_size({"width": WIDTH, "height": 844})
        page.set_content(html())
        page.screenshot(path=tmp_path / "phone.png", full_page=True)
        amount = page.get_by_text("1,234.50", exact=True)
        shown = amount.evaluate("cell => getComputedStyle(cell, '::before').content")
        boxes = [cell.bounding_box() for cell in page.locator(".sortable td:visible").all()]

    assert shown == f'"{heading}"'
    assert boxes
    assert all(box["x"] + box["width"] <= WIDTH for box in boxes)
