"""What the HTML report shows of each kind of input."""

import re

import pytest
from browsing import RUN, button, hover, press, readings, resize, table_with, texts
from program import DATA, allocation, answer, log, memlog
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

KERAS = DATA / "agent/keras-fit.pb.zst"


def dump(*chunks, request):
    """The allocator's own account of a pool of these (size, whether in use)."""
    lines = [f"Allocator (GPU_0_bfc) ran out of memory trying to allocate {request}B (rounded to {request})"
             "requested by op conv", f"Next region of size {sum(size for size, _ in chunks)}"]
    address = 1 << 32
    for size, in_use in chunks:
        lines.append(f"{'InUse' if in_use else 'Free '} at {address:x} of size {size} next 1")
        address += size
    lines += ["Stats: ", f"Limit: {1152 << 20}", f"InUse: {sum(size for size, in_use in chunks if in_use)}"]
    return "".join(f"I0000 00:00:1.0 1 bfc_allocator.cc:1] {line}\n" for line in lines).encode()


def test_a_leak(browser, show):
    find = show(log("tf219-function-leak"))
    assert find("#findings p")[0].text.startswith("Leak: hidden/matmul (later")
    assert "“Later” gives a buffer’s second name" in find("#findings")[0].text
    assert "15,204,352 bytes" in hover(browser, find("circle.peak")[0])
    assert len(find(".steps rect.band")) == 2 * 50
    assert hover(browser, find(".leak .chart")[0]).startswith("Kept up to step")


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


@pytest.mark.parametrize("name, marks", [("tf219-oom-fragmented", 2), ("tf219-oom-fragmented.dump", 0)])
def test_a_failure(browser, show, name, marks):
    find = show(log(name))
    assert find("#findings p")[0].text.startswith("Out of memory")
    find(".pool .chart")[0].click()
    assert "2,096,896 bytes" in press(browser, Keys.END)
    assert len(find("line.failure")) == marks


def test_a_tiny_chunk_in_the_way_is_seen_and_the_pool_has_its_figures(browser, show):
    half = 128 << 20
    find = show(stdin=dump((512 << 20, True), (half, False), (256, True), (half, False), (256 << 20, True),
                           request=2 * half))
    [red] = find(".in-the-way")
    assert red.rect["width"] >= 3
    assert re.match(r"In use, in the way.*256 B", hover(browser, red), re.DOTALL)
    assert "The pool is 1.00 GiB" in find(".pool")[0].text and "Its limit is 1.12 GiB" in find(".pool")[0].text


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


@pytest.mark.parametrize("name, sections", [
    ("failures/xla-peak-buffers.txt", ["failure"]),
    ("failures/slurm-oom-kill.txt", ["failure"]),
    ("gpu/leak.log.gz", ["memory", "peak", "allocators", "leaks", "kernels"]),
    ("made/no-ids.log", ["kernels"]),
    ("tf219-profile-leak.xplane.pb", ["memory", "peak", "leaks", "kernels"]),
    ("jax/after.prof", ["peak", "kernels"]),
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


def test_a_failures_cause_leads_and_its_pools_state_is_not_taken_for_it(browser, show):
    path = DATA / "recorded/oom-by-leak.pb.zst"
    failure = answer("oom", path)["failures"][0]
    assert (failure["cause"], failure["verdict"]) == ("leak", "fragmented")
    find = show(path)
    assert texts(find("#failure td"))[:2] == ["leak", "had no free chunk large enough"]
    assert "fragment" not in texts(find("main"))[0] and find(".in-the-way") == []


def test_a_peak_in_validation_is_called_that_in_the_charts(browser, show):
    find = show(DATA / "phases/validation.pb.zst")
    assert texts(find(".memory .mark")) == ["peak 2.43 MiB (validation)"]
    assert hover(browser, find("circle.peak")[0]).startswith("In validation at phases.py:41, after step 10: 2.43 MiB")
    assert texts(find(".detailed-step .phase")) == ["fit at phases.py:41", "validation at phases.py:41"]


def test_a_folded_step_is_not_offered_in_full_nor_given_roles(browser, show):
    find = show(DATA / "gpu/slow-leak.pb.zst")
    assert "there are only totals for 2,697 of its 2,700 steps" in find("#findings")[0].text
    for chart in (RUN, ".steps .chart"):
        reading = hover(browser, find(chart)[0])
        assert "has only totals" in reading and "--step" not in reading
    reading = hover(browser, find(RUN)[0])
    assert "folded, so of unknown use" in reading and "other" not in reading
    assert "every allocation and free" in find("#memory .detailed-step")[0].text
    button(find, "#memory .detailed-step", "Step 2663").click()
    assert "every allocation and free" not in find("#memory .detailed-step")[0].text


def test_the_rise_that_killed_a_job_is_in_the_chart_of_its_ram(browser, show):
    find = show(DATA / "ram/records.pb.zst")
    assert [section.get_attribute("id") for section in find("section")][:3] == ["findings", "failure", "host"]
    assert re.search(r": 1\.\d+ GiB", readings(browser, find(".host .chart")[0])[-1])
    assert table_with(browser, "#host", "Verdict") == [{"Verdict": "undecided"}]
