"""The HTML report, in headless Chromium."""

import json
import os
import re
import shutil
from itertools import islice

import pytest
from program import DATA, allocation, answer, free, log, memlog
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

KERAS = DATA / "agent/keras-fit.pb.zst"
RUN, STEP = ".memory .chart", ".detailed-step .chart"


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


def resize(browser, width):
    """Returns once the charts have had a frame in which to follow."""
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                            {"width": width, "height": 1400, "deviceScaleFactor": 1, "mobile": False})
    WebDriverWait(browser, 30).until(lambda _: browser.execute_script("return window.innerWidth") == width)
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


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
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in requests if not url.startswith(("data:", "chrome"))} == {page.as_uri()}
    assert browser.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")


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
    return int(re.search(r"\(([\d,]+) bytes\)", reading)[1].replace(",", ""))


def live_rows(browser):
    return browser.execute_script("""
        const cells = (row) => [...row.children].map((cell) => cell.textContent);
        const [head, ...rows] = [...document.querySelector('.live table').rows].map(cells);
        return rows.map((row) => Object.fromEntries(head.map((name, i) => [name, row[i]])));""")


def listed_bytes(browser):
    return sum(int(row["Bytes"].replace(",", "")) for row in live_rows(browser))


def contrast(*colours):
    def luminance(colour):
        shares = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
        return sum(weight * share ** 2.2 for weight, share in zip((0.2126, 0.7152, 0.0722), shares))

    dark, light = sorted(map(luminance, colours))
    return (light + 0.05) / (dark + 0.05)


def dump(*chunks, request):
    """The allocator's own account of a pool of these (size, whether in use)."""
    lines = [f"Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.00MiB (rounded to {request})"
             "requested by op conv", f"Next region of size {sum(size for size, _ in chunks)}"]
    address = 1 << 32
    for size, in_use in chunks:
        lines.append(f"{'InUse' if in_use else 'Free '} at {address:x} of size {size} next 1")
        address += size
    lines += ["Stats: ", f"Limit: {2 << 30}", f"InUse: {sum(size for size, in_use in chunks if in_use)}"]
    return "".join(f"I0000 00:00:1.0 1 bfc_allocator.cc:1] {line}\n" for line in lines).encode()


def test_a_leak(browser, show):
    find = show(log("tf219-function-leak"))
    assert find("#findings p")[0].text.startswith("Leak: hidden/matmul (later")
    assert "“Later” gives a buffer’s second name" in find("#findings")[0].text
    assert "15,204,352 bytes" in hover(browser, find("circle.peak")[0])
    assert len(find(".steps rect.band")) == 2 * 50
    assert hover(browser, find(".leak .chart")[0]).startswith("As step")


def test_thinning_keeps_the_peak_and_says_so(browser, show):
    find = show(log("tf219-keras-clean"))
    assert "1,322,496 bytes" in hover(browser, find("circle.peak")[0])
    assert "the highest of each stretch" in find(".memory")[0].text


def test_what_the_agent_knows_is_shown(show):
    find = show(KERAS)
    assert texts(find("#findings code"))[0] == "monitor.seen"
    assert {"leaked", "activations", "weights"} <= set(texts(find(".memory .legend > span")))
    button(find, ".memory", "layer").click()
    assert {"wide", "conv2d", "keras_fit.py:35"} <= set(texts(find(".memory .legend > span")))
    assert {"Held by", "Source", "Layer"} <= set(texts(find("#leaks th")))
    assert "RSS peaked at" in find("#host")[0].text and len(find("#host path.band")) == 2


def test_the_largest_growth_leads_though_it_is_on_the_host(show):
    path = DATA / "ram/models.pb.zst"
    first = memlog("leaks", path, env={"COLUMNS": "500"}).stdout.decode().splitlines()[0]
    assert first.replace("`", "") in show(path)("#findings")[0].text.splitlines()[0]


def test_the_forecast_is_that_of_the_command(browser, show):
    path = DATA / "fitting/dense-leak.pb.zst"
    find = show(path)
    assert memlog("forecast", path, env={"COLUMNS": "500"}).stdout.decode().splitlines()[0] in find("#findings")[0].text
    find(".forecast .chart")[0].click()
    assert press(browser, Keys.END).startswith(f"Step {answer('forecast', path)['fails_at_step']:,}.")


def test_the_list_follows_the_pointer_and_adds_up(browser, show):
    find = show(KERAS, "--step", 5)
    [peak] = answer("peak", KERAS, "--step", 5)["peaks"]
    assert listed_bytes(browser) == bytes_in(find(".live h4")[0].text) == peak["peak_bytes"]
    largest = live_rows(browser)[0]
    assert (largest["Role"], largest["Layer"], largest["Source"]) == ("leaked", "wide", "keras_fit.py:15")
    roles = {title.split(":")[0]: title for title in (each.get_attribute("title") for each in find(".values button"))}
    assert all(bytes_in(roles[row["role"]]) == row["bytes"] for row in peak["roles"] if row["bytes"] >= 1024)

    earlier = bytes_in(hover(browser, find(STEP)[0], -480))
    assert listed_bytes(browser) == earlier < peak["peak_bytes"]
    hover(browser, find(".live h4")[0])
    assert listed_bytes(browser) == peak["peak_bytes"]
    hover(browser, find(STEP)[0], -480)
    webdriver.ActionChains(browser).click().perform()
    button(find, ".values", "leaked").click()
    assert bytes_in(find(".live h4")[0].text) == earlier
    assert {row["Role"] for row in live_rows(browser)} == {"leaked"}


def test_the_arrow_keys_walk_through_the_timeline(browser, show):
    path = log("tf219-function-leak")
    find = show(path, "--step", 7)
    find(STEP)[0].click()
    assert press(browser, Keys.HOME).startswith("At the start")
    events = answer("timeline", path, "--step", 7)["events"]
    assert len(events) > 3
    for event in events:
        reading = press(browser, Keys.ARROW_RIGHT)
        assert bytes_in(reading) == listed_bytes(browser) == event["live_bytes"]
        assert ("Allocated" if event["event"] == "allocate" else "Freed") in reading


def test_dragging_zooms_and_a_button_leads_back(browser, show):
    find = show(log("tf219-function-leak"))
    [chart], [reset] = find(RUN), find(".memory .reset")

    def steps_in_view():
        return [int(re.match(r"Step (\d+)", hover(browser, chart, offset))[1]) for offset in (-400, 500)]

    whole = steps_in_view()
    assert not reset.is_displayed()
    drag(browser, chart, 60, -40)
    assert tooltip(browser) == ""
    first, last = steps_in_view()
    assert whole[0] + 10 < first < last <= first + 6
    reset.click()
    assert steps_in_view() == whole and not reset.is_displayed()


def test_a_click_on_the_run_opens_that_step(browser, show):
    find = show(log("tf219-function-leak"), "--step", 7)
    assert find(".detailed-step [aria-pressed=true]")[0].text == "Step 7"
    assert re.search(r"--step \d+ shows it in full", hover(browser, find(RUN)[0]))
    hover(browser, find("circle.peak")[0])
    webdriver.ActionChains(browser).click().perform()
    assert find(".detailed-step [aria-pressed=true]")[0].text.endswith("(peak)")
    assert listed_bytes(browser) == 15_204_352


def test_steps_have_equal_widths_and_set_up_little(browser, show):
    numbers = iter(range(1, 1000))

    def work(step, count):
        return b"".join(allocation("op", number, 256, step) + free(number) for number in islice(numbers, count))

    def widths():
        ticks = [float(tick.get_attribute("x1")) for tick in find(".memory line.tick")]
        return [after - before for before, after in zip([62, *ticks], ticks)]

    find = show(stdin=work(-1, 300) + work(1, 300) + work(2, 100) + work(3, 50) + work(4, 200))
    set_up, *steps = widths()
    assert len(steps) == 3 and max(steps) - min(steps) < 1 and 0 < set_up < steps[0] / 4
    button(find, ".memory", "records").click()
    set_up, first, second, _ = widths()
    assert set_up == pytest.approx(first, rel=0.02) == pytest.approx(3 * second, rel=0.02)
    assert "counts the log’s records, not seconds" in find(".memory")[0].text


@pytest.mark.parametrize("name", ["fitting/dense-leak.pb.zst", "recorded/oom-by-leak.pb.zst"])
def test_tab_reaches_every_chart_and_keys_read_and_zoom_it(browser, show, name):
    find = show(DATA / name)
    waiting = find(".chart:not(details *)")
    assert len(waiting) >= 5
    for _ in range(200):
        reading = press(browser, Keys.TAB)
        chart = browser.switch_to.active_element
        if chart not in waiting:
            continue
        assert chart.value_of_css_property("outline-style") == "solid"
        assert reading.startswith(tooltip(browser).splitlines()[0])
        assert press(browser, Keys.HOME) != press(browser, Keys.END) != press(browser, Keys.SHIFT, Keys.ARROW_LEFT)
        assert press(browser, "p") == reading
        reset = chart.find_element(By.XPATH, "..//button[@class='reset']")
        press(browser, "+")
        assert reset.is_displayed()
        press(browser, Keys.ESCAPE)
        assert not reset.is_displayed()
        waiting.remove(chart)
        if not waiting:
            break
    assert waiting == []


def test_the_tree_of_the_peak_zooms_and_leaves_no_tooltip(browser, show):
    find = show(log("tf219-keras-leak"))
    assert hover(browser, find(".icicle .cell")[1]).startswith("sequential_1")
    webdriver.ActionChains(browser).click().perform()
    assert hover(browser, find("#peak h2")[0]) == ""
    assert find(".icicle .cell")[0].text.startswith("sequential_1")
    press(browser, Keys.ENTER)
    assert find(".icicle .cell")[0].text.startswith("CPU_bfc")
    assert press(browser, Keys.ARROW_DOWN).startswith("sequential_1. Size: ")


@pytest.mark.parametrize("width", [640, 380])
def test_a_narrow_window_keeps_the_size_of_text(browser, show, width):
    find = show(DATA / "recorded/oom-by-leak.pb.zst")

    def label_height():
        return find(f"{RUN} text")[0].rect["height"]

    wide = label_height()
    resize(browser, width)
    assert label_height() == wide >= 12
    assert browser.execute_script("""
        return [...document.querySelectorAll('.chart :is(text, path.band)')].filter((shape) => {
          const box = shape.getBoundingClientRect();
          return box.left < 0 || box.right > window.innerWidth;
        }).map((shape) => shape.outerHTML);""") == []
    name = find("#kernels tbody td")[0]
    assert len(name.text) > 40 and name.rect["height"] < 50


def test_the_table_of_kernels(show):
    find = show(log("tf219-keras-leak"))
    find("input")[0].send_keys("ADAM/sq ")
    names = texts(find("#kernels tbody td:first-child"))
    assert len(names) > 3 and all("adam/Sq" in name for name in names)
    find("th button")[0].click()
    assert texts(find("#kernels tbody td:first-child")) == sorted(names) != names
    assert texts(find("#kernels dt")) == texts(find("#kernels th"))


@pytest.mark.parametrize("name, marks", [("tf219-oom-fragmented", 2), ("tf219-oom-fragmented.dump", 0)])
def test_a_failure(browser, show, name, marks):
    find = show(log(name))
    assert find("#findings p")[0].text.startswith("Out of memory")
    find(".pool .chart")[0].click()
    assert "2,096,896 bytes" in press(browser, Keys.END)
    assert len(find("line.failure")) == marks


def test_a_tiny_chunk_in_the_way_is_seen_and_the_pool_has_its_figures(browser, show):
    half = 512 << 10
    find = show(stdin=dump((512 << 20, True), (half, False), (256, True), (half, False), (511 << 20, True),
                           request=1 << 20))
    [red] = find(".in-the-way")
    assert red.rect["width"] >= 3
    assert re.match(r"In use, in the way.*256 B", hover(browser, red), re.DOTALL)
    assert "The pool is 1.00 GiB" in find(".pool")[0].text and "Its limit is 2.00 GiB" in find(".pool")[0].text


def test_holders_have_colours_of_their_own(browser, show):
    find = show(DATA / "recorded/oom-by-leak.pb.zst")
    holders = [row["kernel"] for row in answer("oom", DATA / "recorded/oom-by-leak.pb.zst")["failures"][0]["holders"]]
    entries = find("#failure > .pool .legend > span")[:2]
    assert texts(entries) == holders[:2]
    fills = browser.execute_script(
        "return [...document.querySelectorAll('#failure > .pool .used')].map((each) => getComputedStyle(each).fill)")
    assert len(set(fills)) > 4


def test_a_dump_alone_lists_its_largest_chunks(show):
    find = show(log("tf219-oom-fragmented.dump"))
    chunks = answer("chunks", log("tf219-oom-fragmented.dump"), "--sort", "size", "--top", 10)["chunks"]
    rows = find("#failure table")[-1].find_elements(By.CSS_SELECTOR, "td:first-child")
    assert texts(rows)[:-1] == [hex(int(chunk["address"])) for chunk in chunks]


def test_free_chunks_show_in_the_dark(browser, show):
    find = show(log("tf219-oom-fragmented.dump"))
    light = find("#failure")[0].value_of_css_property("background-color")
    find("#theme")[0].click()
    dark = find("#failure")[0].value_of_css_property("background-color")
    assert contrast(light, dark) > 10
    assert contrast(find("rect.free")[0].value_of_css_property("fill"), dark) > 1.8


@pytest.mark.parametrize("name, sections", [
    ("failures/xla-peak-buffers.txt", ["failure"]),
    ("failures/slurm-oom-kill.txt", ["failure"]),
    ("gpu/leak.log.gz", ["memory", "peak", "allocators", "leaks", "kernels"]),
    ("made/no-ids.log", ["kernels"]),
    ("tf219-profile-leak.xplane.pb", ["memory", "peak", "leaks", "kernels"]),
    ("agent/numpy-copies.pb.zst", ["host", "memory", "peak", "leaks", "kernels"]),
    ("agent/train.pb.zst", ["memory", "peak", "leaks", "host", "kernels"]),
])
def test_each_kind_of_input_has_its_sections_and_no_raw_markup(browser, show, name, sections):
    find = show(DATA / name, width=640)
    assert [section.get_attribute("id") for section in find("section")] == ["findings", *sections]
    browser.execute_script("document.querySelectorAll('details').forEach((each) => each.open = true)")
    resize(browser, 640)
    assert not re.search(r"`|\b(undefined|null|NaN)\b", find("main")[0].text)
    assert len(find(".chart > svg > g")) == len(find(".chart"))


def test_a_jax_job_has_its_leak_and_says_that_its_peak_is_computed(show):
    text = show(DATA / "jax/keras.pb.zst")("main")[0].text
    assert "computed" in text and "held by samples" in text and "TensorFlow" not in text


def test_a_kernel_named_like_a_tag_stays_text(show):
    name = "</script><img src=x onerror=console.error(1)><!--<script>"
    find = show(stdin=allocation(name, 1, 4096, allocator="<i>"))
    assert texts(find("#kernels tbody td"))[0] == texts(find(".live tbody td"))[0] == name
    assert find("img, i") == []
