"""The page, in a real browser with no network."""

import re
import shutil
from dataclasses import replace

import pytest
from support import require
from support.reports import (
    DAY,
    GB,
    HOUR,
    ONSET,
    WEEK,
    hostile,
    leaking_workers,
    report_of,
    sweep,
    week,
)

from sacred_guard import compare
from sacred_guard.api.judging import judge
from sacred_guard.model import Holder, MemorySnapshot, Process, Site, Timeline, Window
from sacred_guard.model.findings import Saving
from sacred_guard.model.recorded.endings import Death, PeakSnapshot, RunState
from sacred_guard.model.recorded.places import Frame, Location
from sacred_guard.model.recorded.silence import Silence, ThreadState
from sacred_guard.model.trends import Segment, Track
from sacred_guard.report.views import html

PACE, FORECAST, LANE = ".pace .plot:visible", ".outlook + figure .plot", ".lane:last-child .plot"
DESKTOP, PHONE = {"width": 1100, "height": 900}, {"width": 360, "height": 700}

#: Resolves once the page has been laid out, its observers have run and it has been drawn again.
SETTLED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"

#: The labels of charts and flame graphs that leave their drawing, or cover another label.
BAD_LABELS = """() => [...document.querySelectorAll(".plot > svg, .flame > svg")].flatMap((svg) => {
  const frame = (svg.querySelector(".edge") ?? svg).getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")].filter((text) => text.textContent);
  const boxes = texts.map((text) => text.getBoundingClientRect());
  const leaves = (a) => a.left < frame.left - 2 || a.right > frame.right + 2
    || a.top < frame.top - 2 || a.bottom > frame.bottom + 2;
  const covers = (a, b) => a !== b && a.left < b.right && b.left < a.right
    && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
  const isBad = (a) => a.width && (leaves(a) || boxes.some((b) => covers(a, b)));
  return texts.filter((_, n) => isBad(boxes[n])).map((text) => text.textContent);
})"""

#: The lowest contrast of any text against what lies behind it, as WCAG defines it, with the text.
LOWEST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => value / 255)
      .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) =>
    node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  return [...document.querySelectorAll("main *, footer *")].filter(hasText).map((node) => {
    const ink = getComputedStyle(node)[node instanceof SVGElement ? "fill" : "color"];
    const ratio = luminance([...behind(node), ink]) / luminance(behind(node));
    return [Math.max(ratio, 1 / ratio), node.textContent];
  }).sort((a, b) => a[0] - b[0])[0];
}"""


def sudden():
    """A week whose steps jump from 80 ms to 200 ms at the onset, and whose lanes are odd."""
    run = week(windows=200)
    segments = [Segment(0, ONSET, 0.08, 0.08), Segment(ONSET, WEEK, 0.2, 0.2)]
    stretches = {"early": (0, HOUR), "late": (HOUR, 2 * HOUR)}
    odd = (
        Track("processes", "ended", "bytes", [(DAY, 0), (WEEK, 0)]),
        Track("holder", "files", "descriptors", [(DAY, 1), (5 * DAY, 1)]),
    )
    pace = replace(run.pace, segments=segments, **stretches)
    return replace(run, pace=pace, tracks=run.tracks + odd)


def every_verdict():
    runs = sweep(40).runs
    odd = [replace(runs[-1], verdict=name, path=name) for name in ("too_short", "unexplained")]
    return report_of(*runs, *odd)


def ending_in(**facts):
    """A minute of 100 steps a second, ten to an update, really judged."""
    times = range(1, 61)
    windows = [Window(at, 1, 10, 100, longest=0.1) for at in times]
    snapshots = [MemorySnapshot(at, 10 * at, GB, GB, step=100 * at) for at in times]
    timeline = Timeline("journal", windows, snapshots, Process("job", "host", 1, 0), **facts)
    return judge("runs/9", [timeline])


def hung():
    site = Site("waiting", "train", "train.py", 7, "Queue.get", waits=True)
    trainer = ThreadState("MainThread", 175, site=site, source="batches.get()", awaits="thread")
    return ending_in(silence=Silence(240, 180, trainer, True, 0.1, 0.1), death=Death(-9))


def out_of_memory():
    line = Frame("evaluate", "train.py", 30)
    peaks = [
        PeakSnapshot(
            60 + second,
            600,
            GB + 1e8 * second,
            holders=(Holder("logits", "list", 100 * second, item_bytes=1e6, added_at=line),),
        )
        for second in range(1, 10)
    ]
    return ending_in(state=RunState("out_of_memory", "MemoryError"), peaks=peaks, finished=True)


def could_be_faster():
    line = Location("train.py", 33, "train", "for batch in loader:")
    saving = Saving("waiting for data", "It takes 75%.", "Pass `num_workers=4`.", 0.75, 4, line)
    run = week(slowing=False, leaking=False, windows=50)
    return replace(run, savings=(saving,), activities={"data": 0.75, "backward": 0.25})


def mended():
    return compare(week(windows=50), week(slowing=False, leaking=False, windows=50))


PAGES = {
    "hung": lambda: html.render(report_of(hung())),
    "out_of_memory": lambda: html.render(report_of(out_of_memory())),
    "saving": lambda: html.render(report_of(could_be_faster())),
    "change": lambda: html.render_change(mended()),
    "week": lambda: html.render(report_of(week(windows=300))),
    "sudden": lambda: html.render(report_of(sudden())),
    "workers": lambda: html.render(report_of(leaking_workers())),
    "sweep": lambda: html.render(every_verdict()),
}


@pytest.fixture(scope="module")
def tab():
    """The one tab that all tests use, and its errors, refusals, dialogs and requests."""
    from playwright.sync_api import sync_playwright

    chromium = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.set_default_timeout(120_000)
        trouble = []
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda what: trouble.append(str(what)))
        page.on("request", lambda asked: asked.is_navigation_request() or trouble.append(asked.url))
        yield page, trouble


@pytest.fixture(scope="module")
def rendered():
    return {name: render() for name, render in PAGES.items()}


@pytest.fixture
def show(tab, rendered, tmp_path):
    """Opens one of `PAGES`, or a text. Any trouble on it fails the test."""
    page, trouble = tab
    trouble.clear()

    def show(text, size=DESKTOP):
        path = tmp_path / "page.html"
        path.write_text(rendered.get(text, text), encoding="utf-8")
        page.set_viewport_size(size)
        page.emulate_media(color_scheme="light")
        page.mouse.move(0, 0)
        page.goto(path.as_uri())
        return page

    yield show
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


def drag(chart, start, end):
    move_to(chart, start)
    chart.page.mouse.down()
    move_to(chart, end)
    chart.page.mouse.up()


def tip(page):
    return page.locator("#tip").inner_text()


def test_the_four_questions_are_answered_on_the_first_screen(show):
    page = show("week")
    answers = page.locator(".answers strong").all_inner_texts()
    assert answers == ["After 38 h", "replay.py:41", "+5 GB a day", "Win back 14 h a day"]
    pace = drawn(page, PACE)
    assert pace.bounding_box()["y"] + pace.bounding_box()["height"] < 900
    assert [pace.locator(f"rect.{mark}").count() for mark in ("onset", "pause")] == [1, 1]
    assert "sorted(self.items" in page.locator(".listing .culprit").inner_text()
    assert page.locator(".lane").count() == 5 and page.locator(".fan, line.limit").count() == 2


def test_values_show_on_hover(show):
    page = show("week")
    move_to(drawn(page, PACE), 1 / 7)
    assert "fitted: 80 ms, 12.5 steps a second" in tip(page)
    move_to(drawn(page, PACE), 102 / 168)
    assert "pause: 5 h" in tip(page) and "steps a second" not in tip(page)
    page.locator(".flame text", has_text="Replay.sample").last.hover(force=True)
    assert "5 ms early, 125 ms late" in tip(page)


def test_dragging_zooms_the_pace_and_the_lanes_together(show):
    page = show("week")
    pace, lane = drawn(page, PACE), drawn(page, LANE)
    whole = ticks(pace)
    drag(pace, 2.1 / 7, 2.9 / 7)
    assert all(tick.startswith("2 d ") for tick in ticks(pace) + ticks(lane)) and ticks(lane)
    pace.get_by_text("Show all").click()
    assert ticks(pace) == whole


def test_the_keyboard_reads_zooms_and_changes_the_axis(show):
    page = show("week")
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


def test_each_side_of_an_onset_has_its_own_fitted_value(show):
    pace = drawn(show("sudden"), PACE)
    for offset, value in (-0.004, "80 ms"), (0.004, "200 ms"):
        move_to(pace, ONSET / WEEK + offset)
        assert f"fitted: {value}" in tip(pace.page)


def test_a_forecast_reads_as_measured_until_now_and_then_as_a_range(show):
    """The job holds 39 GB after 7 days, and reaches 54 GB in 3 more: in 2.4 to 4."""
    page = show("week")

    def read(day):
        move_to(drawn(page, FORECAST), day / (1.03 * 11))
        return tip(page), [float(size) * GB for size in re.findall(r"([\d.]+) GB", tip(page))]

    assert "measured" in read(6.95)[0] and "forecast" not in tip(page)
    assert "from now" in read(7.05)[0] and "measured" not in tip(page)
    assert read(9)[1] == pytest.approx([49 * GB, 46.5 * GB, 51.5 * GB], rel=0.01)
    assert "the limit is reached" in read(10.5)[0]


def test_a_figure_says_whose_it_is_and_whether_it_is_a_size_or_a_gain(show):
    page = show("workers")
    assert page.locator("h1").inner_text().endswith(" in each")
    assert (
        page.locator(".lead").inner_text().startswith("Summed over 2 environment workers, it has")
    )
    lanes = " ".join(page.locator(".lanes").inner_text().split())
    assert "2 environment workers holds 3.18 GB (summed over the 2) gains 173 GB a day" in lanes
    assert "holds 4.18 GB (summed over all processes)" in lanes
    assert "items (in one environment worker) gains" in lanes


def test_a_page_counts_steps_alone(show):
    page = show("workers")
    text = page.locator("main").inner_text()
    assert "update" not in text and "+1 item and 100 kB every 10 steps" in text
    page.get_by_text("Steps", exact=True).click()
    drawn(page, PACE).press("End")
    assert "60,000 steps in 10 min" in text and tip(page).startswith("After 60,000 steps")


def test_a_leak_opens_with_what_grows(show):
    first = drawn(show("workers"), ".plot")
    assert first.locator(".line.blamed").count() == 1 and ticks(first)
    assert first.bounding_box()["y"] + first.bounding_box()["height"] < DESKTOP["height"]


def test_zooming_by_steps_moves_the_lanes_to_the_same_moments(show):
    """The first 38 h hold 1.71 million of the 5.39 million steps."""
    page = show("week")
    page.get_by_text("Steps", exact=True).click()
    pace, lane = drawn(page, PACE), drawn(page, LANE)
    drag(pace, 1.1 / 5.39, 1.7 / 5.39)
    assert ticks(lane) and all(tick.startswith("1 d") for tick in ticks(lane))
    lane.press("Escape")
    assert ticks(pace)[0] == "0"


def test_a_tooltip_goes_when_its_chart_scrolls_away(show):
    page = show("week")
    drawn(page, PACE).press("End")
    assert page.locator("#tip").is_visible()
    page.evaluate("scrollBy(0, 600)")
    page.locator("#tip").wait_for(state="hidden")


def test_home_and_end_read_a_lane_that_is_shorter_than_the_run(show):
    lane = drawn(show("sudden"), ".lane:has-text('files') .plot")
    for key, moment in ("Home", "After 1 d"), ("End", "After 5 d"):
        lane.press(key)
        assert tip(lane.page).splitlines() == [moment, "size: 1 descriptor"]


def test_no_lane_is_empty_and_no_axis_counts_in_halves(show):
    page = show("sudden")
    lane = drawn(page, ".lane:has-text('files') .plot")
    assert lane.locator("text[text-anchor=end]").all_text_contents() == ["0", "1"]
    assert "ended" not in page.locator(".lane b").all_inner_texts()


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize("name", ["sudden", "workers"])
def test_no_label_is_cut_off_or_covers_another(show, name, size):
    page = show(name, size)
    pace = drawn(page, PACE)
    assert page.evaluate(BAD_LABELS) == []
    for _ in range(6):
        pace.press("+")
    assert page.evaluate(BAD_LABELS) == [] and ticks(pace)


@pytest.mark.parametrize("name", ["week", "sweep", "hung", "out_of_memory", "saving", "change"])
def test_a_phone_needs_no_scrolling_sideways_and_all_text_stands_out(show, name):
    page, backgrounds = show(name, PHONE), set()
    page.evaluate(SETTLED)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    # As it is under the pointer, where a row is darker.
    page.locator(".runs tr").evaluate_all(
        "(rows) => rows.forEach((row) => (row.style.background = 'var(--panel)'))"
    )
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        contrast, text = page.evaluate(LOWEST_CONTRAST)
        assert contrast >= 4.5, (scheme, text)
    assert len(backgrounds) == 2


def test_names_stay_text(show):
    run = hostile(week(windows=50))
    page = show(html.render(report_of(run, week(windows=50))))
    page.locator(".runs a").first.click()
    move_to(drawn(page, ".lane .plot"), 0.5)
    assert "<img src=x" in tip(page) and "{{ 7 * 7 }}" in page.locator("#run1 h1").inner_text()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_a_sweep_sorts_and_leads_to_each_run_and_back_to_its_row(show):
    page = show("sweep")
    assert "replay = prioritised" in page.locator("#overview .lead").inner_text()
    for _ in range(2):
        page.get_by_role("button", name="seed").click()
    link = page.locator(".runs a").last
    link.click()
    drawn(page, PACE)
    assert "sweep/0" in page.locator("article:visible").inner_text()
    page.get_by_role("link", name="All runs").click()
    link.wait_for()
    page.evaluate(SETTLED)
    assert page.evaluate("scrollY") > 0 and 0 < link.bounding_box()["y"] < DESKTOP["height"]


def test_a_standstill_is_drawn_for_as_long_as_it_lasted(show):
    page = show("hung")
    pace = drawn(page, PACE)
    share = pace.locator("rect.standstill").bounding_box()["width"] / pace.bounding_box()["width"]
    assert share == pytest.approx(0.7, abs=0.05)
    move_to(pace, 0.6)
    assert "no step: 3 min" in tip(page)
    assert page.locator(".lead code").inner_text() == "batches.get()"
    assert "a step usually takes 10 ms" in page.locator(".lead").inner_text()


def test_a_burst_is_shown_as_the_fault_and_not_as_a_rate_for_a_day(show):
    page = show("out_of_memory")
    assert page.locator("h1").inner_text().startswith("Memory shot up")
    assert drawn(page, ".plot").locator(".line.blamed").count() == 1
    text = page.locator("main").inner_text()
    assert "gained 900 MB in the last 9 s" in text and "a day" not in text


def test_a_healthy_run_that_failed_says_so_in_its_headline(show):
    failed = ending_in(state=RunState("failed", "ValueError"), finished=True)
    page = show(html.render(report_of(failed)))
    assert page.locator("h1").inner_text() == "Steady until it failed"
    assert "no change is called for" not in page.locator("main").inner_text()


def test_a_steady_run_opens_with_its_saving(show):
    page = show("saving")
    answers = page.locator(".answers strong").all_inner_texts()
    assert (answers[1], answers[3]) == ("train.py:33", "Make it 4 times as fast")
    assert page.locator("h2").first.text_content() == "Savings"
    assert page.locator(".phases td").all_inner_texts()[1:3] == ["data", "75%"]


def test_red_in_a_comparison_is_left_for_added_time(show):
    pace = drawn(show("change"), PACE)
    red = pace.page.locator(".verdict.other").first.evaluate("(e) => getComputedStyle(e).color")
    lines = pace.locator(".line").evaluate_all("all => all.map(e => getComputedStyle(e).stroke)")
    assert len(set(lines)) == 2 and red not in lines


def test_before_and_after_share_their_axes(show):
    page = show("change")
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
