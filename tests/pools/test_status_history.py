"""The status page's plots of the history, in a browser."""

import json
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, Position, expect

from harness import Pools, wait_for
from layouts import static_slots
from status_page import Server, chromium, opened

HOUR = 3600
DAY = 24 * HOUR
USER = "<img/src=x/onerror=alert(1)>@localdomain"
MARGIN = 52
"""Left of the time axis, in pixels."""


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


def add_past_month(history: Path) -> None:
    """Eight cores, of which USER had six with a share of four, and two were idle for a quota. A day is missing."""
    end = int(time.time()) // HOUR * HOUR - 2 * DAY
    spans = [range(end - 27 * DAY, end - 2 * DAY, HOUR), range(end - DAY, end, HOUR)]
    rows = {("pool", "", ""): (6, 8), ("user", USER, ""): (6, 4), ("idle", "", "quota"): (2, 0)}
    with closing(sqlite3.connect(history)) as file, file:
        file.execute("UPDATE horizons SET time = ? WHERE name IN ('minutes', 'rolled_up')", [end])
        file.executemany("INSERT INTO coverage VALUES (?, ?)", [(span.start, span.stop) for span in spans])
        for key, (usage, share) in rows.items():
            series = file.execute(
                """INSERT INTO series (subpool, kind, name, cause, last_used) VALUES ('default', ?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET last_used = last_used RETURNING id""",
                [*key, end],
            ).fetchone()[0]
            figures = [usage * HOUR, 0, usage * HOUR, share * HOUR, 0, share * HOUR, 9 * HOUR, *[0] * 7]
            hours = [[HOUR, start, series, *figures] for span in spans for start in span]
            file.executemany(f"INSERT INTO figures VALUES ({', '.join('?' * 17)})", hours)


@pytest.fixture(scope="module")
def server(module_pools: Pools) -> Server:
    """Of two slots ann has one. Her other job fits neither."""
    port = module_pools.port()
    pool = module_pools.start(f"{static_slots(2)}\nNEGOTIATOR_HTTP_ADDRESS = {port}", negotiator=False)
    pool.submit("request_memory = 1\nrequest_disk = 1", 1, "ann")
    pool.submit("request_memory = 900000", 1, "ann")
    pool.wait_for_slots(2)
    pool.wait_for_idle(2)
    pool.start_negotiator()
    pool.wait_for_running(1)
    wait_for("a history", lambda: pool.try_run(pool.program, "report").returncode == 0)
    pool.stop_negotiator()
    add_past_month(pool.folder / "log/negotiator_history.db")
    pool.start_negotiator()
    server = Server(pool, port)
    wait_for("some seconds of it", lambda: sum(server.metric("used_core_seconds_total").values()) > 3)
    return server


@pytest.fixture
def page(browser: Browser, server: Server) -> Iterator[Page]:
    with opened(browser, f"http://127.0.0.1:{server.port}/") as page:
        yield page


def legend(page: Page, chart: int) -> Locator:
    return page.locator("#history figure").nth(chart).locator("li")


def choose_week(page: Page) -> None:
    page.get_by_label("Span").select_option("a week")
    expect(page.get_by_role("slider", name="Moment")).to_have_attribute("aria-valuemax", re.compile("16[89]"))


def days_ago(page: Page, days: float) -> Position:
    """A position in the plots of a week."""
    width = page.locator("#history").evaluate("plots => plots.offsetWidth")
    return {"x": MARGIN + (width - MARGIN) * (1 - days / 7), "y": 60}


def test_a_click_on_a_moment_asks_why(page: Page) -> None:
    expect(legend(page, 0)).to_contain_text(["in use", "the waiting jobs fit no slot"])
    expect(legend(page, 2)).to_contain_text(["no slot can ever run them"])
    plots = page.get_by_role("slider", name="Moment")
    plots.press("End")
    plots.press("Enter")
    expect(page.locator("#answer")).to_contain_text("no slot can ever run them")
    assert re.search(r"\?q=&at=20\d\d-", page.url)

    page.get_by_label("Plot of").select_option("user ann@localdomain")
    choose_week(page)
    plots.click(position=days_ago(page, 3.5))
    expect(page.locator("#answer")).to_contain_text("is in a gap of the history")
    expect(page.get_by_label("Job id or name")).to_have_value("ann@localdomain")
    asked = page.get_by_label("When").evaluate("input => Date.parse(input.value) / 1000")
    assert asked == pytest.approx(time.time() - 3.5 * DAY, abs=HOUR)
    page.go_back()
    expect(page.locator("#answer")).to_contain_text("no slot can ever run them")


def test_a_week_is_drawn_to_scale_with_its_gaps(page: Page) -> None:
    choose_week(page)
    plots = page.get_by_role("slider", name="Moment")
    plots.hover(position=days_ago(page, 5))
    expect(legend(page, 0)).to_contain_text(["in use 6", "quota 2", "no job asked for it 0", "not recorded"])
    expect(legend(page, 1).first).to_have_text(f"{USER} 6")
    used, idle = (plots.locator(f"path.{name}").first.bounding_box() for name in ("within", "layer0"))
    assert used and idle and used["height"] / (used["y"] + used["height"] - idle["y"]) == pytest.approx(0.75, abs=0.02)
    gap = plots.locator("rect.gap").first.bounding_box()
    assert gap and gap["width"] == pytest.approx(days_ago(page, 1)["x"] - days_ago(page, 2)["x"], abs=3)
    plots.hover(position=days_ago(page, 3.5))
    expect(page.locator("#history-moment")).to_contain_text("Nothing was recorded from")
    expect(legend(page, 0).first).to_have_text("in use")
    assert page.locator("main img").count() == 0


def test_a_month_of_one_user_shows_usage_against_share(page: Page) -> None:
    page.get_by_label("Span").select_option("a month")
    page.get_by_label("Plot of").select_option(f"user {USER}")
    expect(legend(page, 0)).to_have_text(["in use 6", "demand 9", "share 4", "not recorded"])
    page.get_by_label("Unit").select_option("in GPUs")
    expect(legend(page, 0).first).to_have_text("in use 0")
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_plots_add_up_to_the_report(server: Server) -> None:
    plots = json.loads(server.get("/history.json?since=30d")[1])
    report = json.loads(server.pool.run(server.pool.program, "report", "--json", "--since", "30d"))
    drawn = [
        sum(mean * seconds for mean, seconds in zip(layer["values"], plots["recorded"], strict=True))
        for layer in plots["charts"][0]["layers"]
    ]
    assert (drawn[0], report["used"]["core_seconds"]) == pytest.approx((6 * 26 * DAY,) * 2, rel=1e-4)
    assert sum(drawn) == pytest.approx(report["capacity"]["core_seconds"], rel=1e-4)
    assert plots["gaps"] == report["gaps"] and report["gaps"][0]["end"] - report["gaps"][0]["start"] == DAY
    assert [server.get(f"/history.json?{query}")[0] for query in ("since=soon", "unit=eggs", "of=x")] == [400] * 3
