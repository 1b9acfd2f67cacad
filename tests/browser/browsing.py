"""Does to a report what a user does, and reads what it then shows."""

import re

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

RUN, STEP = ".memory .chart", ".detailed-step .chart"


def resize(browser, width, height=1400):
    """Returns once the charts have had a frame in which to follow."""
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                            {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
    WebDriverWait(browser, 30).until(lambda _: browser.execute_script("return window.innerWidth") == width)
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


def tooltip(browser):
    return browser.find_element(By.ID, "tooltip").text


def hover(browser, element, offset=0):
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    webdriver.ActionChains(browser, duration=0).move_to_element_with_offset(element, offset, 0).perform()
    return tooltip(browser)


def drag(browser, chart, start, end):
    """Both are pixels from its middle."""
    hover(browser, chart, start)
    webdriver.ActionChains(browser, duration=0).click_and_hold().move_by_offset(end - start, 0).release().perform()


def press(browser, *keys):
    """Returns what a screen reader is told."""
    browser.switch_to.active_element.send_keys(*keys)
    return browser.find_element(By.ID, "reading").get_attribute("textContent")


def button(find, scope, text):
    [found] = [each for each in find(f"{scope} button") if each.text.startswith(text)]
    return found


def texts(elements):
    return [element.get_attribute("textContent") for element in elements]


def bytes_in(reading):
    """The first exact size."""
    return int(re.search(r"([\d,]+) (bytes|B)\b", reading)[1].replace(",", ""))


def size(number):
    """As the commands write bytes."""
    if number is None:
        return "-"
    for unit in ("B", "KiB", "MiB", "GiB"):
        if number < 1023.5:
            return f"{number:.{0 if unit == 'B' or number >= 99.95 else 1 if number >= 9.995 else 2}f} {unit}"
        number /= 1024


def tables(browser, scope, part="tbody"):
    """Each is a list of rows, with their texts by heading."""
    return browser.execute_script("""
        const cells = (row) => [...row.children].map((cell) => cell.textContent);
        return [...document.querySelectorAll(`${arguments[0]} table`)].map((table) =>
          [...table.querySelectorAll(`${arguments[1]} tr`)].map((row) =>
            Object.fromEntries(cells(table.rows[0]).map((name, i) => [name, cells(row)[i]]))));""", scope, part)


def table_with(browser, scope, heading):
    """The first that has this column; empty if none has."""
    return next((rows for rows in tables(browser, scope) if rows and heading in rows[0]), [])


def live_rows(browser):
    return tables(browser, ".live")[0]


def listed_bytes(browser):
    return sum(int(row["Bytes"].replace(",", "")) for row in live_rows(browser))


def readings(browser, chart):
    """What a screen reader is told at each item, from the first to the last."""
    return browser.execute_script("""
        const press = (key) => {
          arguments[0].dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
          return document.querySelector('#reading').textContent;
        };
        arguments[0].focus();
        const [last, all] = [press('End'), [press('Home')]];
        while (all.at(-1) !== last) all.push(press('ArrowRight'));
        return all;""", chart)
