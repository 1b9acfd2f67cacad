"""What the pointer, the keys and the window do to the HTML report."""

import re
from itertools import islice

import pytest
from browsing import RUN, STEP, button, bytes_in, drag, hover, listed_bytes, live_rows, press, resize, tooltip
from program import DATA, allocation, answer, free, log
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

KERAS = DATA / "agent/keras-fit.pb.zst"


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


def test_the_list_of_one_role_adds_up_to_that_role(browser, show):
    find = show(KERAS)
    roles = answer("peak", KERAS)["peaks"][0]["roles"]
    assert {"padding", "weights"} <= {row["role"] for row in roles}
    for row in roles:
        button(find, ".values", row["role"]).click()
        assert listed_bytes(browser) == bytes_in(find(".live h4")[0].text.split("is listed")[1]) == row["bytes"]


@pytest.mark.parametrize("name", ["fitting/dense-leak.pb.zst", "recorded/oom-by-leak.pb.zst", "made/leak.log"])
def test_plus_and_minus_zoom_whatever_is_pointed_at(browser, show, name):
    find = show(DATA / name)
    places = find(":is(.chart, .icicle > :nth-child(2) > :first-child):not(details *)")
    assert len(places) >= 5
    for place in places:
        reset = place.find_element(By.XPATH, "ancestor::figure//button[@class='reset']")
        hover(browser, place)
        for zoom_in, zoom_out in ("+-", "=_"):
            press(browser, zoom_in)
            assert reset.is_displayed()
            press(browser, zoom_out)
            assert not reset.is_displayed()


def test_plus_zooms_a_chart_of_two_items_and_from_a_charts_buttons(browser, show):
    find = show(stdin=allocation("a", 1, 4096, step=1) + allocation("b", 2, 8192, step=2))
    for scope, focused in ((".steps", ".chart"), (".memory", ".switcher button")):
        find(f"{scope} {focused}")[0].send_keys("+")
        assert find(f"{scope} .reset")[0].is_displayed()


def test_a_minus_that_is_typed_into_the_filter_stays_there(browser, show):
    find = show(DATA / "made/leak.log")
    find("input")[0].click()
    hover(browser, find(RUN)[0])
    press(browser, "-")
    assert find("input")[0].get_attribute("value") == "-"


@pytest.mark.parametrize("width, height", [(640, 700), (640, 200), (320, 480)])
@pytest.mark.parametrize("name", ["recorded/oom-by-leak.pb.zst", "fitting/dense-leak.pb.zst"])
def test_no_tooltip_leaves_the_window(browser, show, name, width, height):
    find = show(DATA / name)
    find(".memory .switcher button")[1].click()
    resize(browser, width, height)
    boxes = browser.execute_script("""
        const boxes = [];
        const measure = () => boxes.push(document.querySelector('#tooltip').getBoundingClientRect().toJSON());
        for (const place of document.querySelectorAll(':is(.chart, .cell):not(details *)')) {
          place.scrollIntoView({block: 'center'});
          const {left, right, top} = place.getBoundingClientRect();
          for (let x = left; x < right; x += 25) {
            place.dispatchEvent(new PointerEvent('pointermove', {clientX: x, clientY: top + 10}));
            measure();
          }
          place.focus();
          for (const key of place.matches('.chart') ? ['Home', 'p', 'End'] : []) {
            place.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
            measure();
          }
        }
        return boxes;""")
    assert len(boxes) > 50
    assert [box for box in boxes
            if not (0 <= box["left"] < box["right"] <= width and 0 <= box["top"] < box["bottom"] <= height)] == []


def test_a_tooltip_goes_when_its_chart_scrolls_away(browser, show):
    find = show(log("tf219-function-leak"))
    resize(browser, 640, 500)
    find(RUN)[0].send_keys("p")
    assert tooltip(browser) != ""
    browser.execute_async_script("addEventListener('scroll', arguments[0]); scrollBy(0, 900)")
    assert tooltip(browser) == ""


def contrast(*colours):
    def luminance(colour):
        shares = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
        return sum(weight * share ** 2.2 for weight, share in zip((0.2126, 0.7152, 0.0722), shares))

    dark, light = sorted(map(luminance, colours))
    return (light + 0.05) / (dark + 0.05)


def test_free_chunks_show_in_the_dark(browser, show):
    find = show(log("tf219-oom-fragmented.dump"))
    light = find("#failure")[0].value_of_css_property("background-color")
    find("#theme")[0].click()
    dark = find("#failure")[0].value_of_css_property("background-color")
    assert contrast(light, dark) > 10
    assert contrast(find("rect.free")[0].value_of_css_property("fill"), dark) > 1.8


def test_the_chosen_theme_outlasts_a_reload(browser, show):
    find = show(DATA / "made/leak.log")

    def background():
        return find("body")[0].value_of_css_property("background-color")

    for _ in range(2):
        before = background()
        find("#theme")[0].click()
        browser.refresh()
        assert contrast(background(), before) > 10
