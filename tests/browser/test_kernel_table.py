"""The report's table of kernels: its filter, its totals and its order."""

import re

import pytest
from browsing import size, tables, texts
from program import DATA, allocation, answer, log, memlog


def natural(text):
    return [int(part) if part.isdigit() else part.lower() for part in re.split(r"(\d+)", text)]


def test_the_table_of_kernels(show):
    find = show(log("tf219-keras-leak"))
    find("input")[0].send_keys("ADAM/sq ")
    names = texts(find("#kernels tbody td:first-child"))
    assert len(names) > 3 and all("adam/Sq" in name for name in names)
    find("th button")[0].click()
    assert texts(find("#kernels tbody td:first-child")) == sorted(names, key=natural) != names
    assert texts(find("#kernels dt")) == texts(find("#kernels th"))


def test_the_filter_adds_up_what_it_matches(browser, show):
    path = log("tf219-keras-leak")
    show(path)("input")[0].send_keys("adam/sq")
    kernels = [row for row in answer("kernels", path)["kernels"] if "adam/Sq" in row["kernel"]]
    [[total]] = tables(browser, "#kernels", "tfoot")
    assert total["Kernel"] == f"Total of {len(kernels)} kernels" and total["Own peak"] == ""
    assert total["Count"] == f"{sum(row['allocations'] for row in kernels):,}"
    for heading, field in (("At peak", "bytes_at_peak"), ("Allocated", "allocated_bytes")):
        assert total[heading] == size(sum(row[field] for row in kernels))


@pytest.mark.parametrize("name", ["gpu/slow-leak.pb.zst", "phases/validation.pb.zst"])
def test_the_filter_finds_each_role_and_the_padding_of_each_allocator(browser, show, name):
    [box] = show(DATA / name)("input")
    peaks = answer("peak", DATA / name)["peaks"]
    for role in peaks[0]["roles"]:
        box.clear()
        box.send_keys(role["role"])
        assert tables(browser, "#kernels", "tfoot")[0][0]["Roles at peak"] == f"{size(role['bytes'])} of {role['role']}"
    box.clear()
    box.send_keys("padding")
    kernels = answer("kernels", DATA / name)["kernels"]
    assert [row["Padding"] for row in tables(browser, "#kernels", "tfoot")[0]] == [
        size(sum(row["padding_bytes"] for row in kernels if row["allocator"] == peak["allocator"])) for peak in peaks]


def test_a_total_of_unknown_figures_is_unknown(browser, show):
    show(stdin=allocation("known", 1, 4096) + allocation("lost", 0, 8192, allocator="no_ids"))
    [totals] = tables(browser, "#kernels", "tfoot")
    assert {row["Allocator"]: (row["At peak"], row["Allocated"]) for row in totals} == {
        "cpu": ("4.00 KiB", "4.00 KiB"), "no_ids": ("-", "8.00 KiB")}


def test_every_column_sorts_both_ways_with_the_unknown_last(browser, show):
    def as_figure(text):
        number, _, unit = text.replace(",", "").partition(" ")
        return float(number) * 1024 ** ["B", "KiB", "MiB", "GiB"].index(unit or "B")

    # It gets a line of one digit among those of two.
    text = memlog("convert", DATA / "agent/keras-fit.pb.zst", "--to", "text").stdout
    find = show(stdin=text.replace(b"keras_fit.py:35", b"keras_fit.py:9"))
    [rows] = tables(browser, "#kernels")
    assert {"keras_fit.py:9", "keras_fit.py:15"} <= {row["Source"] for row in rows}
    assert "-" in {row["Layer"] for row in rows}
    for heading in find("#kernels th")[1:]:
        key = natural if heading.get_attribute("class") == "text" else as_figure
        for _ in range(2):
            heading.find_element("tag name", "button").click()
            cells = [row[heading.get_attribute("textContent")] for row in tables(browser, "#kernels")[0]]
            known = [key(cell) for cell in cells[:len(cells) - cells.count("-")]]
            assert known == sorted(known, reverse=heading.get_attribute("aria-sort") == "descending")
