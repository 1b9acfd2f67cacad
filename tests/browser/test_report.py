"""The HTML report, in headless Chromium."""

import json
import os
import shutil

import pytest
from program import allocation, log, memlog
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By


@pytest.fixture(scope="module")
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

    def open_report(*arguments, **options):
        memlog("report", "-o", page, *arguments, **options)
        browser.get_log("performance")
        browser.get(page.as_uri())
        return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)

    yield open_report
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in requests if not url.startswith(("data:", "chrome"))} == {page.as_uri()}
    assert browser.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")


def hover(browser, element):
    webdriver.ActionChains(browser).move_to_element(element).perform()
    return browser.find_element(By.ID, "tooltip").text


def test_a_leak(browser, show):
    find = show(log("tf219-function-leak"))
    assert find(".finding")[0].text.startswith("Leak: hidden/matmul")
    assert "15,204,352 bytes" in hover(browser, find("circle.peak")[0])
    assert len(find(".steps rect")) == 2 * 50
    assert "Live as step" in hover(browser, find(".leak svg")[0])


def test_thinning_keeps_the_peak(browser, show):
    find = show(log("tf219-keras-clean"))
    assert "1,322,496 bytes" in hover(browser, find("circle.peak")[0])


def test_the_controls(browser, show):
    find = show(log("tf219-keras-leak"))
    find("input")[0].send_keys("ADAM/sq")
    names = [cell.text for cell in find("tbody td:first-child")]
    assert len(names) > 3 and all("adam/Sq" in name for name in names)
    find("th button")[0].click()
    assert [cell.text for cell in find("tbody td:first-child")] == sorted(names) != names

    assert not find(".icicle text")[0].text.startswith("sequential_1")
    find(".icicle .cell")[1].click()
    assert find(".icicle text")[0].text.startswith("sequential_1")
    find(".icicle .cell")[0].click()
    assert find(".icicle text")[0].text.startswith("CPU_bfc")

    before = find("body")[0].value_of_css_property("background-color")
    find("#theme")[0].click()
    assert find("body")[0].value_of_css_property("background-color") != before


@pytest.mark.parametrize("name, marks", [("tf219-oom-fragmented", 1), ("tf219-oom-fragmented.dump", 0)])
def test_a_failure(browser, show, name, marks):
    find = show(log(name))
    assert find(".finding")[0].text.startswith("Out of memory")
    assert "2,096,896 bytes" in hover(browser, find(".pool g")[-1])
    assert len(find("line.failure")) == marks


def test_a_kernel_named_like_a_tag_stays_text(show):
    name = "</script><img src=x onerror=console.error(1)><!--<script>"
    find = show(stdin=allocation(name, 1, 4096, allocator="<b>"))
    assert find("tbody td")[0].text == name
    assert find("img, b") == []
