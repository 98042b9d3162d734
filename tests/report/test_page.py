"""The page, in a real browser with no network."""

import shutil
from pathlib import Path

import pytest
from support import require
from support.reports import hostile, report_of, sweep, week

from sacred_guard import compare
from sacred_guard.report.views import html

PACE = ".pace .plot:visible"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser):
    """Opens a page. Any error, refusal by the page's policy, dialog or request fails the test."""
    page = browser.new_page(offline=True, viewport={"width": 1100, "height": 900})
    page.set_default_timeout(120_000)
    trouble, address = [], Path("page.html").absolute().as_uri()
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda what: trouble.append(str(what)))
    page.on("request", lambda request: request.url == address or trouble.append(request.url))

    def show(text):
        Path("page.html").write_text(text, encoding="utf-8")
        page.goto(address)
        return page

    yield show
    page.close()
    assert not trouble


def drawn(page, selector):
    chart = page.locator(selector).first
    chart.locator("svg").first.wait_for()
    return chart


def ticks(chart):
    return chart.locator("> svg > text[text-anchor=middle]").all_text_contents()


def move_to(chart, share):
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    chart.page.mouse.move(box["x"] + 58 + share * (box["width"] - 68), box["y"] + box["height"] / 2)


def tip(page):
    return page.locator("#tip").inner_text()


def test_the_four_questions_are_answered_on_the_first_screen(show):
    page = show(html.render(report_of(week())))
    answers = page.locator(".answers strong").all_inner_texts()
    assert answers == ["After 38 h", "replay.py:41", "+5 GB a day", "Win back 14 h a day"]
    pace = drawn(page, PACE)
    assert pace.bounding_box()["y"] + pace.bounding_box()["height"] < 900
    assert [pace.locator(f"rect.{mark}").count() for mark in ("onset", "pause")] == [1, 1]
    assert "sorted(self.items" in page.locator(".listing .culprit").inner_text()
    assert page.locator(".lane").count() == 5 and page.locator(".fan, line.limit").count() == 2


def test_values_show_on_hover(show):
    page = show(html.render(report_of(week())))
    move_to(drawn(page, PACE), 1 / 7)
    assert "fitted: 80 ms, 12.5 steps a second" in tip(page)
    move_to(drawn(page, PACE), 102 / 168)
    assert "pause: 5 h" in tip(page) and "steps a second" not in tip(page)
    page.locator(".flame text", has_text="Replay.sample").last.hover(force=True)
    assert "5 ms early, 125 ms late" in tip(page)


def test_dragging_zooms_the_pace_and_the_lanes_together(show):
    page = show(html.render(report_of(week())))
    pace, lane = drawn(page, PACE), drawn(page, ".lane:last-child .plot")
    whole = ticks(pace)
    move_to(pace, 2.1 / 7)
    page.mouse.down()
    move_to(pace, 2.9 / 7)
    page.mouse.up()
    assert all(tick.startswith("2 d ") for tick in ticks(pace) + ticks(lane)) and ticks(lane)
    pace.get_by_text("Show all").click()
    assert ticks(pace) == whole


def test_the_keyboard_reads_zooms_and_changes_the_axis(show):
    page = show(html.render(report_of(week())))
    pace = drawn(page, PACE)
    whole = ticks(pace)
    for key in "Tab", "Tab", "End":
        page.keyboard.press(key)
    assert tip(page).startswith("After 7 d") and "fitted: 200 ms" in tip(page)
    page.keyboard.press("+")
    assert "1 d" in whole and "1 d" not in ticks(pace)
    page.keyboard.press("Escape")
    assert ticks(pace) == whole
    for key in "Shift+Tab", "ArrowRight":
        page.keyboard.press(key)
    assert "1M" in ticks(drawn(page, PACE))
    page.locator(".flame").last.press("ArrowRight")
    assert tip(page).startswith("train")


@pytest.mark.parametrize("report", [report_of(week()), sweep(8)], ids=["run", "sweep"])
def test_a_phone_needs_no_scrolling_sideways_and_may_be_dark(show, report):
    page = show(html.render(report))
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator(".plot > svg[width='328'], .runs").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_names_stay_text(show):
    run = hostile(week(windows=50))
    page = show(html.render(report_of(run, week(windows=50))))
    page.locator(".runs a").first.click()
    move_to(drawn(page, ".lane .plot"), 0.5)
    assert "<img src=x" in tip(page) and "{{ 7 * 7 }}" in page.locator("#run1 h1").inner_text()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_a_sweep_sorts_and_leads_to_each_run_and_back(show):
    page = show(html.render(sweep(24)))
    assert "replay = prioritised" in page.locator("#overview .lead").inner_text()
    for _ in range(2):
        page.get_by_role("button", name="seed").click()
    page.locator(".runs a").first.click()
    drawn(page, PACE)
    assert "sweep/23" in page.locator("article:visible").inner_text()
    page.get_by_role("link", name="All runs").click()
    page.locator(".runs").wait_for()


def test_before_and_after_share_their_axes(show):
    page = show(html.render_change(compare(week(), week(slowing=False, leaking=False))))
    move_to(drawn(page, PACE), 0.9)
    assert "before: " in tip(page) and "after: " in tip(page)
    assert drawn(page, "#overview .grows .plot").locator(".line").count() == 2


def test_a_cell_keeps_its_styles_and_links_to_itself(show):
    def notebook(cell):
        return show(f"<meta charset=utf-8><h1>Mine</h1>{cell}")

    style = "[...document.querySelectorAll('h1, body')].map(each => getComputedStyle(each).font)"
    plain = notebook("").evaluate(style)
    page = notebook(hostile(week(windows=50))._repr_html_() + sweep(4)._repr_html_())
    assert page.evaluate(style) == plain and page.locator("img, style, script").count() == 0
    frame = page.frame_locator("iframe").last
    frame.locator(".runs a").first.click()
    drawn(frame, PACE)
