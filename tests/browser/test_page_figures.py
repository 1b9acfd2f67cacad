"""Each figure that the HTML report shows is that of the commands' JSON."""

import re

import pytest
from browsing import RUN, STEP, button, bytes_in, readings, size, table_with, tables, texts
from program import DATA, allocation, answer, growing, memlog
from selenium.webdriver.common.keys import Keys

PHASES = ["phases/validation.pb.zst", "phases/each-epoch.pb.zst", "phases/failed-validation.pb.zst"]
HOST_GROWTH = ["ram/floats.pb.zst", "ram/models.pb.zst"]
JAX = ["jax/keras.pb.zst"]
FOLDED = ["formats/stream-4.pb.zst", "gpu/slow-leak.pb.zst"]


def check_peak(browser, find, path):
    peak = answer("peak", path)["peaks"][0]
    assert f"peaked at {size(peak['peak_bytes'])}" in find("#findings")[0].text
    assert bytes_in(find("#peak p")[0].text) == peak["peak_bytes"]
    for chart in (RUN, STEP):
        [label] = [text for text in texts(find(f"#memory {chart} text.mark")) if "peak" in text]
        assert label.startswith(f"{'computed ' * peak['computed']}peak {size(peak['peak_bytes'])}")
    assert find(".icicle .cell")[0].text.endswith(f" {size(peak['peak_bytes'])}")

    roles = {row["role"]: row["bytes"] for row in peak["roles"]}
    assert {row["Role"]: row["Size"] for row in table_with(browser, "#peak", "Role")} == {
        role: size(number) for role, number in roles.items()}
    find(RUN)[0].send_keys("p")
    title, *rows = texts(find("#reading"))[0].split(". ")
    assert re.search(rf"\b[Ss]tep {peak['step']}:", title) and bytes_in(title) == peak["peak_bytes"]
    assert (peak["phase"] == "validation") == title.startswith("In validation")
    assert {row.split(":")[0]: bytes_in(row) for row in rows} == roles
    layers = [row["Requested"] for row in table_with(browser, "#peak", "Requested") if row["Source"]]
    assert layers and layers == [size(row["bytes"]) for row in peak["layers"][:len(layers)]]


def check_steps(browser, find, path):
    allocator = answer("summary", path)["allocators"][0]["name"]
    steps = {row["step"]: row for row in answer("steps", path, "--allocator", allocator)["steps"]}
    peaks = []
    for reading in readings(browser, find(".steps .chart")[0]):
        title, peak, start = reading.split(". ")
        numbers = [int(number) for number in re.findall(r"\d+", title)]
        row = steps[numbers[0]]
        assert (bytes_in(start), bytes_in(peak)) == (row["start_bytes"], row["peak_bytes"])
        assert numbers[-1] - numbers[0] + 1 == row.get("count", 1)
        peaks.append(bytes_in(peak))
    assert max(peaks) == max(row["peak_bytes"] for row in steps.values())
    for name in texts(find("#memory [aria-label=Show] button")):
        button(find, "#memory [aria-label=Show]", name).click()
        row = steps.get(int(re.search(r"\d+", name)[0]), {"folded": True})
        if not row.get("folded"):
            assert bytes_in(find(".live h4")[0].text) == row["peak_bytes"]
            find(STEP)[0].send_keys(Keys.HOME)
            assert bytes_in(find(".live h4")[0].text) == row["start_bytes"]


def check_leaks(browser, find, path):
    sites, last_step = growing(answer("leaks", path)), answer("summary", path)["step_count"]
    rows = [row for row in table_with(browser, "#leaks", "Verdict") if row["Verdict"] == "growing"]
    assert [(row["Size"], row["Per step"], row["Buffers"], row.get("Held by", "-")) for row in rows] == [
        (size(site["bytes"]), f"+{size(site['bytes_per_step'])}", f"{site['buffers']:,}", site["held_by"] or "-")
        for site in sites]
    assert len(find(".leak .chart")) == len(sites)
    for chart, site in zip(find(".leak .chart"), sites):
        points = readings(browser, chart)
        assert points[-1].startswith(f"Kept up to step {last_step}:")
        assert (max(map(bytes_in, points)) if site["released_at_step"] else bytes_in(points[-1])) == site["bytes"]


def check_kernels(browser, path):
    kernels = answer("kernels", path)["kernels"]
    sizes = {"At peak": "bytes_at_peak", "Allocated": "allocated_bytes", "Own peak": "peak_bytes",
             "Temporary": "temporary_bytes", "Padding": "padding_bytes"}
    shown = [(row["Source"], row["Count"], *map(row.get, sizes)) for row in tables(browser, "#kernels")[0]]
    assert sorted(shown) == sorted(
        (row["source"] or "-", f"{row['allocations']:,}", *(size(row[field]) for field in sizes.values()))
        for row in kernels)
    assert [row["At peak"] for row in tables(browser, "#kernels", "tfoot")[0]] == [
        size(row["peak_bytes"]) for row in answer("summary", path)["allocators"]]


def check_summary(browser, find, path):
    summary = answer("summary", path)
    assert f"{summary['step_count']:,} steps" in find("#headline")[0].text
    host = summary["host"]
    assert f"RSS peaked at {size(host['peak_rss_bytes'])}" in find("#host")[0].text
    [row] = table_with(browser, "#host", "Verdict")
    assert (row["Verdict"], row.get("Per step", "-").lstrip("+"), row.get("Held by"), row.get("Source")) == (
        host["verdict"], size(host["rss_bytes_per_step"]), host["held_by"], host["source"])
    phases = table_with(browser, "#findings", "Phase")
    assert bool(phases) == ("PHASE" in memlog("summary", path).stdout.decode())
    if phases:
        assert [(row["Phase"].lstrip("> "), row["Peak"], row["Verdict"]) for row in phases] == [
            (row["name"], size(row["peak_bytes"]), row["verdict"]) for row in summary["phases"]]


def check_failure(browser, path):
    sizes = {"Request": "requested_bytes", "Limit": "limit_bytes", "In use": "in_use_bytes", "Free": "free_bytes",
             "Largest free": "largest_free_bytes"}
    failures = answer("oom", path)["failures"][:1]
    assert [(row["Cause"], *map(row.get, sizes)) for row in table_with(browser, "#failure", "Cause")] == [
        (failure["cause"], *(size(failure[field]) for field in sizes.values())) for failure in failures]
    for failure in failures:
        holders = [row["Size"] for row in table_with(browser, "#failure", "Kernel")][:-1]
        assert holders and holders == [size(row["bytes"]) for row in failure["holders"][:len(holders)]]


@pytest.mark.parametrize("name", PHASES + HOST_GROWTH + JAX + FOLDED)
def test_the_page_agrees_with_the_commands(browser, show, name):
    path = DATA / name
    find = show(path)
    check_summary(browser, find, path)
    check_peak(browser, find, path)
    check_steps(browser, find, path)
    check_leaks(browser, find, path)
    check_kernels(browser, path)
    check_failure(browser, path)


def test_a_size_that_is_halfway_is_rounded_as_the_commands_round_it(browser, show):
    sizes = [1152, 1408, 8320, 10_496, 11_008, 115_200, 116_224, 117_964_800]
    text = b"".join(allocation(f"op{i}", i + 1, number) for i, number in enumerate(sizes))
    show(stdin=text)
    printed = re.findall(r"^op\d +1 +(\S+ \w+)", memlog("kernels", stdin=text).stdout.decode(), re.MULTILINE)
    assert [row["Allocated"] for row in tables(browser, "#kernels")[0]] == printed == list(map(size, sizes[::-1]))
    assert printed[0] == "112 MiB"
