"""Headless Chromium, and a report opened in it."""

import json
import os
import shutil

import pytest
from browsing import resize
from program import memlog
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By


@pytest.fixture(scope="session")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
                 "--disable-component-update", "--disable-sync", "--window-size=1280,1600"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. Afterwards the console must be empty, and nothing but the file requested."""
    page = tmp_path / "report.html"

    def open_report(*arguments, width=1280, **options):
        memlog("report", "-o", page, *arguments, **options)
        browser.get_log("performance")
        browser.get(page.as_uri())
        resize(browser, width)
        return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)

    yield open_report
    browser.execute_script("localStorage.clear()")
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in requests if not url.startswith(("data:", "chrome"))} == {page.as_uri()}
    assert browser.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")
