"""Headless Chromium, which asks for nothing beyond the page that it is sent to."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@contextmanager
def page_at(origin):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 900}, reduced_motion="reduce")
        page.set_default_timeout(90_000)
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        if origin.startswith("http") and (password := os.environ.get("PREFECT_API_AUTH_STRING")):
            page.goto(f"{origin}/sign-in#{password}")
            # The UI forgets the password if the page is left while it checks it.
            page.get_by_text("Logout").wait_for()
        yield page
