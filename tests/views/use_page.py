"""Uses pages in Chromium as a reader does, with the browser's own key and mouse input.

Each line of stdin is a JSON list: a page's path, the name of a check here, and its arguments. Each
gets one line of JSON in return: null, or what went wrong.
"""

import json
import re
import sys
import traceback
from decimal import Decimal
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDE, NARROW = {"width": 1400, "height": 900}, {"width": 390, "height": 800}
SIZES = {"us": 10**3, "ms": 10**6, "s": 10**9, "k": 10**3, "M": 10**6, "G": 10**9}
CELLS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"


def section(page, heading):
    return page.locator("section", has=page.locator("h2", has_text=heading)).first


def cells(within, part="tbody"):
    return within.locator(f"{part} tr").evaluate_all(CELLS)


def records(within, part="tbody"):
    headings = cells(within, "thead")[0]
    return [dict(zip(headings, row)) for row in cells(within, part)]


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def search(page, within, text):
    within.locator("input").focus()
    press(page, "Control+A Delete")
    page.keyboard.insert_text(text)


def readout(within):
    return within.locator(".readout").text_content()


def shows(page, *texts):
    whole = page.inner_text("body")
    for text in texts:
        assert text in whole, f"no {text} in {whole[:3000]}"


def value(cell):
    """What a cell sorts by, or None if it has no number."""
    if cell == "new":
        return [(Decimal("inf"), 0)]
    found = re.findall(r"(<?)(-?\d[\d.]*(?:e-?\d+)?)([a-zA-Z]*)", re.sub(r",|\+-", "", cell))
    return [(Decimal(n) * SIZES.get(unit, 1), -len(less)) for less, n, unit in found] or None


def tab_to_the_end(page):
    stops = page.locator("input, select, button:visible, table, .picture").count()
    focus = """() => {
        const it = document.activeElement;
        return it === document.body ? null : getComputedStyle(it).outlineStyle;
    }"""
    for stop in range(stops):
        press(page, "Tab")
        assert page.evaluate(focus) == "solid", f"stop {stop} of {stops} shows no focus"
    press(page, "Tab")
    assert page.evaluate(focus) is None, f"Tab is still in the page after {stops} stops"


def sort_every_column(page, table):
    """One way by mouse, and the other by keyboard."""
    state = """(table, at) => {
        const { ariaSort, className, textContent } = table.rows[0].cells[at];
        const column = [...table.tBodies[0].rows].map((row) => row.cells[at].textContent);
        return [ariaSort, className, textContent, column, table.parentNode.scrollTop];
    }"""
    centres = """table => {
        table.parentNode.scrollIntoView();
        return [...table.rows[0].cells].map((it) => it.getBoundingClientRect().toJSON());
    }"""
    table = table.element_handle()
    for at in range(len(table.evaluate(centres))):
        box, ways = table.evaluate(centres)[at], {}
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        for keys in "", "Enter":
            press(page, keys)
            way, kind, heading, column, scrolled = table.evaluate(state, at)
            assert heading and scrolled == 0
            ways[way] = column
            if kind == "number":
                values = [value(cell) for cell in column]
                known = sorted(filter(None, values), reverse=way == "descending")
                assert values[: len(known)] == known, (heading, way, column)
            else:
                # Punctuation sorts by the browser's rules, so only plain words are judged.
                words = [cell.lower() for cell in column if cell.isalpha()]
                assert words == sorted(words, reverse=way == "descending"), (heading, way, column)
        assert set(ways) == {"ascending", "descending"}, heading


def read_a_table(page, within):
    rows = cells(within, "table")
    assert len({len(row) for row in rows}) == 1, "a row is short of cells"
    within.locator("th").first.click()
    rows = cells(within, "table")
    press(page, "End ArrowRight")
    assert page.evaluate("document.activeElement.textContent") == rows[-1][1]
    press(page, "Home")
    if within.locator("input").count():
        name = max(within.locator("tbody td:not(.number)").all_text_contents(), key=len)
        search(page, within, f" {name.upper()} ")
        assert any(name in row for row in cells(within)), name
        search(page, within, "no such row")
        assert cells(within) == []
        search(page, within, "")


def fits(page, size):
    page.set_viewport_size(size)
    page.evaluate("new Promise(requestAnimationFrame)")
    faults = """() => {
        const all = (selector) => [...document.querySelectorAll(selector)];
        const box = (it) => it.getBoundingClientRect();
        const labels = all(".axis").flatMap((axis) => [...axis.children].slice(1));
        const isCrowded = (it) => box(it).left < box(it.previousSibling).right;
        return [
            ...all("html, .scroll").filter((it) => it.scrollWidth > it.clientWidth),
            ...all(".bars .number").filter((it) => box(it).right > innerWidth),
            ...all("dd").filter((it) => box(it).width < 200),
            ...all("svg text").filter((it) => box(it).height < 11),
            ...labels.filter(isCrowded),
        ].map((it) => it.outerHTML.slice(0, 200));
    }"""
    assert page.evaluate(faults) == [], (size, page.evaluate(faults))


def any_page(page, *texts):
    shows(page, "Host", "Kernel", "Time", "Command", *texts)
    assert not re.search(r"`|-0\.0%|budget_exhausted", page.inner_text("body"))
    assert page.locator("b").count() == 0, "a name was read as markup"
    tab_to_the_end(page)
    for within in page.locator("section:has(table)").all():
        sort_every_column(page, within.locator("table"))
        read_a_table(page, within)
    fits(page, WIDE)
    fits(page, NARROW)


def large_machine(page, hostile):
    shows(page, f"Warning: {hostile}", "--by device", "CPU 0")
    totals, heat = section(page, "Totals"), section(page, "Where they ran")
    totals.locator("td").first.click()
    press(page, "End")
    assert totals.locator(".scroll").evaluate("it => it.scrollTop") > 0
    for first, last in ("16,000", "14,408"), ("8", "1,600"):
        totals.locator("th", has_text="calls").click()
        rows = records(totals)
        assert (rows[0]["calls"], rows[-1]["calls"]) == (first, last)
        assert totals.locator(".scroll").evaluate("it => it.scrollTop") == 0
    search(page, totals, f"hardirq:1999:{hostile} ")
    assert [row["name"] for row in records(totals)] == [hostile]
    heat.locator(".picture").focus()
    press(page, "Home PageDown PageDown" + " ArrowRight" * 40)
    assert readout(heat) == f"hardirq:1999:{hostile} on CPU 72: 1.8ms"
    press(page, "ArrowDown")
    assert readout(heat).startswith("hardirq:1998:")


def causes(page):
    sums = [(it["cause"], it["time"]) for it in records(section(page, "For each cause"))]
    assert sums == [("36 eth0", "174ms"), ("LOC", "150ms")], sums
    totals = section(page, "Totals")
    for text, time in ("36 eth0", "174ms"), ("softirq:NET_RX ", "160ms"):
        search(page, totals, text)
        footer = [row["time"] for row in records(totals, "tfoot")]
        assert footer == [time, "324ms"], (text, footer)
    search(page, totals, "")
    totals.locator("th", has_text="%cpu").click()
    press(page, "Enter")
    assert [row["%cpu"] for row in records(totals)[:2]] == ["<0.01%", "0.01%"]


def peak(page):
    chart = section(page, "Over time")
    shows(page, "The peak was 50% of a CPU, in the interval that ended at 2s.")
    assert readout(chart).startswith("1s to 2stotal: 50"), readout(chart)
    chart.locator(".picture").focus()
    press(page, "ArrowRight")
    assert "total: 41" in readout(chart) and "softirq:NET_RX: 40" in readout(chart)
    chart.locator(".picture").hover(position={"x": 60, "y": 60})
    assert readout(chart).startswith("0s to 1stotal: 2"), readout(chart)


def flame(page):
    stacks = section(page, "Stacks")

    def zoomed():
        whole = "all => all.filter(it => it.style.width === '100%').map(it => it.textContent)"
        return "second" in stacks.locator(".box").evaluate_all(whole)

    stacks.locator(".box", has_text=re.compile("^second$")).first.click()
    assert zoomed(), stacks.locator(".flame").inner_html()[:3000] + readout(stacks)
    press(page, "Escape")
    assert not zoomed() and readout(stacks).startswith("all: ")
    for _ in range(12):
        if not readout(stacks).startswith("second: "):
            press(page, "ArrowDown")
    press(page, "Enter")
    assert zoomed()
    press(page, "Escape")
    search(page, stacks, "al")
    assert "all" not in stacks.locator(".found").all_text_contents()
    search(page, stacks, "SECOND ")
    assert set(stacks.locator(".found").all_text_contents()) == {"second"}
    press(page, "Enter")
    assert readout(stacks).startswith("second: ")


def what_grew(page):
    table, stacks = section(page, "The greatest changes"), section(page, "Stacks")
    rows = records(table)
    assert rows[0]["Function"] == "second", rows[0]
    programs = [row for row in rows if row["Function"].startswith("bpf_prog_")]
    assert [row["Function"] for row in programs] == ["bpf_prog_first"], programs
    assert programs[0]["Relative"] != "new"
    colours = "all => all.map(it => [it.textContent, it.style.background.match(/\\d+/g)])"
    boxes = stacks.locator(".box").evaluate_all(colours)
    redness = {name: int(rgb[0]) - int(rgb[2]) for name, rgb in boxes}
    assert max(redness, key=redness.get) == "second" and redness["all"] == 0, redness
    assert re.match(r"second: .* in A, .* in B, a change of \+", readout(stacks))
    stacks.locator(".box", has_text="bpf_prog_first").first.hover()
    assert re.match(r"bpf_prog_first: [1-9]", readout(stacks)), readout(stacks)
    assert page.locator("dt:first-child").all_text_contents() == ["A", "B"]


def who_was_hit(page):
    table, around = section(page, " calls"), section(page, "What ran around them")
    rows = records(table)
    assert {"own time", "elapsed"} <= set(rows[0])
    for at, row in enumerate(rows):
        table.locator("tbody tr").nth(at).locator("td").first.click()
        assert row["at"] in around.locator("h3").text_content()
        assert "the slow call: own time" in readout(around)
        press(page, "ArrowDown")
        assert re.fullmatch(r"idle|.* \(pid \d+\)", row["victim"]), row
        victim = re.search(r"idle|pid \d+", row["victim"])[0]
        assert victim in readout(around) and "the victim" in readout(around), readout(around)
    press(page, "Escape")
    width = "it => parseFloat(it.style.width)"
    before = around.locator(".slow").evaluate(width)
    around.get_by_text("Zoom in", exact=True).click()
    for _ in range(24):
        press(page, "Enter")
        labels = around.locator(".axis span").all_text_contents()
        assert len(set(labels)) == len(labels) > 1, labels
        assert around.locator(".slow").count() == 1
    assert around.locator(".slow").evaluate(width) > before


def two_runs(page):
    assert page.locator("dt:first-child").all_text_contents() == ["A", "B"]
    shows(page, '"Within spread"')
    each = section(page, "Each context")
    search(page, each, "softirq:NET_RX")
    assert len(cells(each)) > 3


def many_histograms(page):
    bars = section(page, "Single calls")
    shows(page, "The first 12 of 70")
    bars.locator("button").focus()
    press(page, "Enter")
    assert bars.locator("h3").count() == 60
    shows(page, "The first 60 of 70")


def use(browser, path, check, *arguments):
    page, errors = browser.new_page(), []
    page.set_default_timeout(20_000)
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda message: errors.append(message.text))
    try:
        page.goto(Path(path).as_uri())
        globals()[check](page, *arguments)
        assert not errors
    except Exception:
        return "\n".join([traceback.format_exc(), *errors])
    finally:
        page.close()
    return None


def main():
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=sys.argv[1], args=flags)
        context = browser.new_context(viewport=WIDE, offline=True)
        for line in sys.stdin:
            print(json.dumps(use(context, *json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
