"""The page itself: its tables, charts and files, as a reader uses them in a browser."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys

from shadowcat.report import assets
from shadowcat.report.charts import Axis, Chart, Guide, Mark, histogram
from shadowcat.report.columns import page_columns
from shadowcat.report.page import Chapter, Page
from shadowcat.report.rendering import render
from tests.support.browser import AWKWARD

ITEMS = pd.DataFrame(
    {
        "item": [f"Q{at}" for at in range(1, 101)],
        "area": ["earth", "life"] * 50,
        "count": np.arange(100) * 37 % 100 * 200,
        "b": np.append(np.linspace(-2, 2, 99), np.nan),
    }
)


@pytest.fixture
def show(browser, tmp_path):
    def opened(*chapters, **how):
        path = tmp_path / "report.html"
        path.write_text(render(Page("Page", {}, chapters)), "utf-8")
        assert browser.open(path.as_uri(), **how) == [path.as_uri()]

    return opened


def test_a_table_sorts_filters_and_pages_by_keyboard_and_prints_whole(browser, show):
    show(Chapter("Items", table=ITEMS))
    assert browser.texts("td:first-child") == ITEMS["item"][:15].tolist()
    for presses in (ITEMS.sort_values("b"), ITEMS.sort_values("b", ascending=False)):
        browser.find("th:last-child button").send_keys(Keys.ENTER)
        assert browser.texts("td:first-child") == presses["item"][:15].tolist()
    browser.find("th button").send_keys(Keys.ENTER)
    browser.find(".controls button:nth-of-type(2)").send_keys(Keys.ENTER)
    assert browser.texts("td:first-child") == ITEMS["item"][15:30].tolist()
    browser.driver.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert browser.texts("td:first-child") == ITEMS["item"].tolist()
    for query, rows in [
        ("count >= 18,000", ITEMS["count"] >= 18_000),
        ("q10", ITEMS["item"].isin(["Q10", "Q100"])),
        ("item = q10", ITEMS["item"] == "Q10"),
    ]:
        browser.find(".filter").clear()
        browser.find(".filter").send_keys(query)
        assert browser.texts("td:first-child") == ITEMS["item"][rows].tolist()


def test_numbers_read_the_same_before_and_after_the_scripts_run(browser, show):
    table = pd.DataFrame(
        {
            "whole": pd.array([2029, 12345, None], "Int64"),
            "plain": [0.0625, -0.0001, np.inf],
            "tiny": [0.00012, 0.0005, np.nan],
            "large": [123.45678, 0.5, -200],
            "flag": [True, False, True],
            "when": pd.to_datetime(["2031-01-02 03:04:05", None, None], utc=True),
        }
    )
    expected = [
        ["2029", "0.062", "0.00012", "123.5", "yes", "2031-01-02 03:04:05"],
        ["12,345", "0.000", "0.00050", "0.5", "no", ""],
        ["", "∞", "", "-200.0", "yes", ""],
    ]
    assert [[column.cell(row) for column in page_columns(table)] for row in range(3)] == expected
    show(Chapter("Numbers", table=table))
    assert browser.texts("th button") == list(table)
    assert browser.texts("td") == np.ravel(expected).tolist()


def test_a_point_names_its_row_under_the_pointer_and_by_keyboard(browser, show):
    table = ITEMS.head(9)
    show(Chapter("Items", charts=[Chart("Use", table, "b", [Mark("points", "count")])]))
    dots = browser.driver.find_elements("css selector", ".mark-symbol path")
    ActionChains(browser.driver, duration=0).move_to_element(dots[4]).perform()
    assert browser.texts(".tip div") == ["item: Q5", "area: earth", "count: 9600", "b: -1.837"]
    ring, dot = browser.find(".ring").rect, dots[4].rect
    for side, size in [("x", "width"), ("y", "height")]:
        assert ring[side] + ring[size] / 2 == pytest.approx(dot[side] + dot[size] / 2, abs=1.5)
    browser.find(".plot").send_keys(Keys.END, Keys.LEFT)
    assert browser.texts(".tip div")[0] == "item: Q8"
    assert browser.texts("figure td:first-child") == table["item"].tolist()


def test_text_stays_text_in_labels_legends_tips_and_choices(browser, show):
    names, series, values = AWKWARD[2], AWKWARD[3], AWKWARD[0]
    table = pd.DataFrame({names: AWKWARD, series: AWKWARD, values: range(6)})
    marks = [Mark("points", names, by=series, text=names)]
    guides = [Guide(1, AWKWARD[1], "x")]
    chart = Chart(AWKWARD[0], table, values, marks, Axis(AWKWARD[2]), guides=guides, size="full")
    show(Chapter(AWKWARD[1], AWKWARD[0], [chart]), Chapter("One", table=table, choose=names))
    assert browser.texts(".legend span") == AWKWARD
    assert browser.texts(".role-axis-label text")[-6:] == AWKWARD
    assert browser.texts(".role-axis-title text") == [AWKWARD[2]]
    assert browser.texts(".mark-text.role-mark text") == AWKWARD == browser.texts("option")
    browser.find(".plot").send_keys(Keys.HOME, Keys.RIGHT)
    assert browser.texts(".tip div")[0] == f"{names}: {AWKWARD[1]}"
    browser.find("select").send_keys(Keys.END)
    assert browser.texts("#part-2 td") == [AWKWARD[5], "5"]
    assert browser.driver.title == "Page" and not browser.texts("img")


def test_charts_follow_the_scheme_and_the_width(browser, show):
    fills = []
    for dark, width in [(False, 1200), (True, 390)]:
        chart = histogram("Use", ITEMS["b"], "b", "items")
        show(Chapter("Items", charts=[chart], table=ITEMS), width=width, dark=dark)
        fills.append(browser.find(".mark-rect path").value_of_css_property("fill"))
        assert browser.overflow() == 0 and browser.find("svg").rect["width"] > 0.8 * width
    assert fills == ["rgb(33, 102, 172)", "rgb(108, 176, 245)"]


def test_bars_stand_at_their_times(browser, show):
    times = pd.date_range("2031-01-02 03:00", periods=3, freq="min", tz="UTC")
    table = pd.DataFrame({"from": times[:2], "to": times[1:], "starts": [3, 5]})
    bars = [Mark("bars", "starts", x_range=("from", "to"))]
    axis = Axis(low=1000 * (times[0].timestamp() - 120))
    show(Chapter("Volume", charts=[Chart("Starts", table, "from", bars, axis)]))
    assert "03:01" in browser.texts(".role-axis-label text")
    assert browser.find(".mark-rect path").rect["width"] == pytest.approx(1040 / 4, rel=0.05)


def test_a_served_page_works_with_no_script_or_style_of_its_own(browser, tmp_path):
    page = Page("Page", {}, [Chapter("Items", charts=[histogram("Use", ITEMS["b"], "b", "items")])])
    html = render(page, assets_at="/")
    assert "script-src &#39;self&#39;; style-src &#39;self&#39;" in html and len(html) < 10_000
    (tmp_path / "index.html").write_text(html, "utf-8")
    for name in (assets.STYLE, *assets.SCRIPTS):
        (tmp_path / name).write_text(assets.asset(name), "utf-8")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            browser.open(f"http://127.0.0.1:{server.server_port}/")
        finally:
            server.shutdown()
    assert len(browser.texts(".mark-rect path")) == 9


@pytest.mark.parametrize("step", [0, 1, 10, 0.5])
@pytest.mark.parametrize("count", [1, 7, 3000])
def test_a_histogram_counts_each_value_between_the_ends_that_it_states(step, count):
    values = np.random.default_rng(count).normal(500, 100, count)
    values = (values / step).round() * step if step else values
    bins = histogram("", [*values, np.nan, np.inf], "score", "n", step).table
    within = [
        ((low <= values) & (values <= high)).sum() for low, high in bins[["from", "to"]].values
    ]
    assert within == bins["n"].tolist() and sum(within) == count


def test_the_library_is_bundled_anew_if_its_cache_is_cut_short_or_cannot_be_written(
    tmp_path, monkeypatch
):
    whole = assets.asset(assets.LIBRARY)
    assert "University of Washington" in whole[:200] and "Redistribution and use" in whole[:1000]
    bundled = []
    monkeypatch.setattr("subprocess.check_output", lambda _: bundled.append(1) or b"code")
    monkeypatch.setattr(assets, "user_cache_path", lambda _: tmp_path / "cache")
    read = partial(assets.asset.__wrapped__, assets.LIBRARY)
    first = read()
    assert read() == first and len(bundled) == 1
    (kept,) = (tmp_path / "cache").iterdir()
    kept.write_text(first[:-30])
    assert read() == first == kept.read_text() and len(bundled) == 2
    monkeypatch.setattr(assets, "user_cache_path", lambda _: kept / "under a file")
    assert read() == first


def test_a_report_is_still_written_if_the_library_cannot_be_bundled(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(assets, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr("sys.executable", str(tmp_path / "missing"))
    assert assets.asset.__wrapped__(assets.LIBRARY) == ""
    assert "has no charts" in caplog.text and not (tmp_path / "cache").exists()
