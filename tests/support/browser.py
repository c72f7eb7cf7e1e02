"""Debian's Chromium, headless, with no network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    quiet = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=PROGRAM, args=quiet)


def open_report(page, file):
    page.goto(file.absolute().as_uri())
    page.wait_for_selector("body[data-ready]")
    return page
