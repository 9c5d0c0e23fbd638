"""Starts headless Chromium, which can reach nothing but loopback."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

NAMES = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATH = os.environ.get("LINEAL_CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
MISSING = "This needs Chromium, on PATH or named by $LINEAL_CHROMIUM. conda-forge does not have it."
VIEWPORT = {"width": 1440, "height": 900}


@contextmanager
def chromium():
    assert PATH, MISSING
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=PATH, args=FLAGS)


def wait_until_drawn(page):
    """Until no part of the page waits for data, and the browser has shown a frame since."""
    page.wait_for_function(
        "() => document.querySelector('main > *') && !document.querySelector('[aria-busy=true]')"
    )
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
