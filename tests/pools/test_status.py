"""The status page in a browser, /metrics and /healthz, on real pools."""

import json
import re
import socket
import subprocess
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import urlencode

import pytest
from playwright.sync_api import Browser, Page, expect

from harness import Pool, Pools, wait_for, wait_until_equal
from layouts import static_slots
from status_page import Server, ask, cells, chromium, monitoring_tool, opened
from test_offline import machine

GROUP = "<b>art"
SHORT_USER = "<img/src=x/onerror=alert(1)>&amp;"
USER = f"{SHORT_USER}@localdomain"
SLOT = "<script>alert(1)</script>@h1"
JOB = "request_memory = 1\nrequest_disk = 1\n"
ANY_MARKUP = "main img, main script, th b, #answer b"


@pytest.fixture(scope="class")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


def column(page: Page, section: str, number: int) -> list[float]:
    """One column of numbers, down to the total in the last row."""
    texts = page.locator(f"#{section} td.number:nth-child({number + 3})").all_text_contents()
    return [float(text) for text in texts]


def serve_changed(page: Page, status: Any) -> None:
    """Has the page draw this in place of the daemon's own status, as it is at each refresh."""
    page.route("**/status.json", lambda route: route.fulfill(json=status))
    page.reload()


def refresh_now(page: Page) -> None:
    with page.expect_response("**/status.json"):
        page.get_by_label("Refresh").uncheck()
        page.get_by_label("Refresh").check()
    expect(page.locator("#health")).to_have_text("Healthy")


class TestABusyPool:
    """Four slots, all held: three by the group physics and one by a user whose name is markup."""

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, class_pools: Pools) -> Server:
        port = class_pools.port()
        config = f"""
        NEGOTIATOR_HTTP_ADDRESS = {port}
        GROUP_NAMES = physics physics.cms {GROUP}
        GROUP_QUOTA_physics = 3
        GROUP_QUOTA_physics.cms = 2
        GROUP_ACCEPT_SURPLUS = false
        NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false
        NEGOTIATOR_CONSIDER_PREEMPTION = false
        """
        pool = class_pools.start(static_slots(4) + config, negotiator=False)
        pool.advertise(machine(pool, "h1", 1, Name=f'"{SLOT}"', Requirements="false"))
        pool.submit(JOB + "accounting_group = physics", 1, "ann")
        pool.submit(JOB + "accounting_group = physics.cms", 5, "bob")
        markup = f'+AccountingGroup = "{SHORT_USER}"'
        pool.submit(JOB + markup)
        pool.submit(f"request_memory = 900000\n{markup}", 2)
        pool.wait_for_slots(5)
        pool.wait_for_idle(9)
        pool.start_negotiator()
        pool.wait_for_running(4)
        pool.wait_for_idle(5)
        server = Server(pool, port)
        wait_until_equal(lambda: sum(server.metric("submitter_running_jobs").values()), 4)
        return server

    @pytest.fixture
    def page(self, browser: Browser, server: Server) -> Iterator[Page]:
        with opened(browser, f"http://127.0.0.1:{server.port}/") as page:
            yield page

    def test_promtool_finds_no_fault_in_the_metrics(self, server: Server) -> None:
        def check(text: str) -> tuple[int, str]:
            command = [str(monitoring_tool("promtool")), "check", "metrics"]
            done = subprocess.run(command, input=text, capture_output=True, text=True)
            return done.returncode, done.stdout + done.stderr

        metrics = server.get("/metrics")[1]
        assert SHORT_USER in metrics and check(metrics) == (0, "")
        assert check(metrics.replace("matches_total", "matches"))[0] != 0

    def test_the_metrics_agree_with_the_pool(self, server: Server) -> None:
        held = {"physics.ann@localdomain": 1, "physics.cms.bob@localdomain": 2, USER: 1}
        wait_until_equal(lambda: {name: server.pool.usage(name) for name in held}, held)
        assert server.metric("submitter_usage") == held
        assert server.metric("submitter_share") == held | {USER: 2}
        assert server.metric("group_subtree_usage") == {"physics": 3, "physics.cms": 2, GROUP: 0, "<none>": 1}
        assert server.metric("group_quota") == {"physics": 1, "physics.cms": 2, GROUP: 0, "<none>": 2}
        assert server.metric("group_share") == {"physics": 1, "physics.cms": 2, GROUP: 0, "<none>": 2}
        assert server.metric("idle_jobs") == {"group_quota": 3, "never_fits": 2}
        assert [server.metric(name)[""] for name in ("pool_usage", "pool_slots", "healthy")] == [4, 5, 1]
        assert server.metric("matches_total")[""] >= 4
        assert server.metric("phase_seconds_total")["fetching"] > 0

    def test_the_answers_are_those_of_the_command(self, server: Server) -> None:
        def agree(*question: str) -> bool:
            text = server.pool.run(server.pool.program, "why", *question)
            return server.get("/why?" + urlencode({"q": " ".join(question)})) == (200, text)

        # A cycle between the two changes the priorities.
        for question in ([], ["2.4"], ["--user", "bob"], ["--group", "cms"], ["--slot", SLOT]):
            wait_for(f"equal answers to {question}", partial(agree, *question))
        assert server.get("/why?q=9.0") == (404, "job 9.0 is not in the queue\n")

    def test_no_claim_id_is_served(self, server: Server) -> None:
        private = server.pool.run("cat", "spool/job_queue.log") + server.pool.run("sh", "-c", "cat log/.startd_claim*")
        secrets = {line.strip('"').rpartition("]")[2] for line in private.splitlines() if "#[" in line}
        assert len(secrets) >= 4 and all(len(secret) > 16 for secret in secrets)
        for path in ("/status.json", "/idle.json", "/metrics", "/why?q=1.0", "/why?q=slot+slot1@localhost"):
            status, body = server.get(path)
            assert status == 200 and not any(secret in body for secret in secrets)

    def test_the_plots_show_the_pool_and_names_stay_text(self, page: Page) -> None:
        expect(page.locator("#health")).to_have_text("Healthy")
        expect(cells(page, "users", SHORT_USER)).to_contain_text(["1", "2", "2"])
        expect(cells(page, "groups", "physics")).to_have_text(["3", "3", "3", "6"])
        expect(cells(page, "groups", GROUP)).to_have_text(["0", "0", "0", "0"])
        expect(page.locator("#causes tbody tr")).to_contain_text(
            ["the group's quota is reached", f"no slot can ever run themfor example 4.0 of {USER}2"]
        )
        bar = page.locator("#users tr").filter(has_text=SHORT_USER).locator(".within")
        assert bar.evaluate("part => part.offsetWidth / part.parentNode.offsetWidth") == pytest.approx(0.5, abs=0.01)
        assert page.locator(ANY_MARKUP).count() == 0

    def test_names_stay_text_in_the_answers(self, page: Page) -> None:
        for section, name, start in (
            ("users", SHORT_USER, f"{USER} has 2 idle jobs"),
            ("groups", GROUP, f"Group {GROUP} had"),
        ):
            page.locator(f"#{section}").get_by_role("button", name=name).click()
            expect(page.locator("#answer .sentence")).to_contain_text(start)
            assert page.locator(ANY_MARKUP).count() == 0
        for kind, name, text in (
            ("slot", SLOT, f"{SLOT} got no job because"),
            ("job", "", f"4.0 of {USER}"),
            ("user", "<b>eve</b>", 'knows no submitter called "<b>eve</b>"'),
        ):
            ask(page, kind, name)
            expect(page.locator("#answer")).to_contain_text(text)
            assert page.locator(ANY_MARKUP).count() == 0

    def test_it_refreshes_and_takes_keys(self, page: Page) -> None:
        chart, job = page.get_by_role("slider", name="Cycle"), page.get_by_role("button", name="4.0")
        job.focus()
        expect(page.locator("#cycle")).not_to_have_text(page.locator("#cycle").text_content())
        page.keyboard.press("Enter")
        expect(page.locator("#answer")).to_contain_text("Job 4.0 is idle because no slot can ever run it")
        assert chart.locator(".fetching").count() > 1
        wait_for("the first cycle", lambda: chart.press("Home") or chart.get_attribute("aria-valuenow") == "1")

    def test_a_long_table_unfolds_and_holds_are_listed(self, page: Page, server: Server) -> None:
        """The daemon's own replies, with what takes a large pool added."""
        status, causes = (json.loads(server.get(path)[1]) for path in ("/status.json", "/idle.json"))
        status["pool"]["submitters"] += [status["pool"]["submitters"][0] | {"name": f"u{n}@x"} for n in range(27)]
        causes |= {"holds": [f"{SLOT} is reserved"], "omitted_holds": 3}
        page.route("**/idle.json", lambda route: route.fulfill(json=causes))
        serve_changed(page, status)
        expect(page.locator("#causes li")).to_have_text([f"{SLOT} is reserved", "3 more"])
        expect(page.locator("#users tbody tr")).to_have_count(12)
        expect(page.locator("#users tfoot th")).to_have_text(["18 more users", "The pool"])
        page.get_by_role("button", name="Show all 30").press("Enter")
        expect(page.locator("#users tbody tr")).to_have_count(30)
        expect(page.get_by_role("button", name="Show fewer")).to_be_focused()

        status |= {"pool": None, "last_cycle": None, "cycles": []}
        page.reload()
        expect(page.locator("#health")).to_have_text("Starting")
        expect(page.get_by_text("No cycle has")).to_have_count(4)

    def test_a_group_over_its_quota_is_not_folded_away(self, page: Page, server: Server) -> None:
        status = json.loads(server.get("/status.json")[1])

        def group(name: str, usage: int) -> dict[str, object]:
            amounts = {"usage": usage, "quota": 1, "share": 0, "demand": usage}
            return {"name": name, "depth": name.count("."), "own": amounts, "subtree": amounts}

        calm = [group(f"g{number}", 0) for number in range(20)]
        status["pool"]["groups"] = [*calm, group("z", 1), group("z.calm", 0), group("z.greedy", 2)]
        serve_changed(page, status)
        shown = [*(f"g{number}" for number in range(12)), "z", "greedy"]
        expect(page.locator("#groups tbody th")).to_have_text(shown)
        expect(page.get_by_role("button", name="Show all 23")).to_be_visible()

    def test_a_chosen_cycle_stays_chosen(self, page: Page, server: Server) -> None:
        status = json.loads(server.get("/status.json")[1])

        def keep_cycles(numbers: range) -> None:
            status["cycles"] = [status["last_cycle"] | {"number": each, "matches": each} for each in numbers]

        keep_cycles(range(10, 20))
        serve_changed(page, status)
        chart, described = page.get_by_role("slider", name="Cycle"), page.locator("#cycle p")
        expect(described).to_contain_text("with 19 matches")
        chart.click(position={"x": 110, "y": 50})
        page.mouse.move(0, 0)
        expect(described).to_contain_text("with 12 matches")
        chart.press("ArrowRight")
        for numbers, highlights in ((range(11, 25), 1), (range(30, 33), 0)):
            keep_cycles(numbers)
            refresh_now(page)
            expect(chart).to_have_attribute("aria-valuemax", str(len(numbers)))
            expect(described).to_contain_text("with 13 matches")
            expect(chart.locator(".chosen")).to_have_count(highlights)
        page.get_by_role("button", name="Follow the latest").click()
        expect(described).to_contain_text("with 32 matches")

    def test_an_answer_has_an_address_and_a_time(self, page: Page, browser: Browser) -> None:
        home = page.url
        page.locator("#users").get_by_role("button", name=SHORT_USER).click()
        expect(page.locator("#answered")).to_have_text(re.compile(r"Answered on .*\d:\d\d.*, from the cycle of \d\d:"))
        address = page.get_by_role("link", name="Link to this answer").evaluate("link => link.href")
        assert address == page.url == f"{home}?{urlencode({'q': f'user {USER}'})}"
        with opened(browser, address) as other:
            expect(other.locator("#answer .sentence")).to_contain_text(f"{USER} has 2 idle jobs")
            expect(other.locator("#answer .sentence")).to_be_in_viewport()
            expect(other.get_by_label("Ask about")).to_have_value("user")
            assert other.locator(ANY_MARKUP).count() == 0

        ask(page, "job", "4.0")
        expect(page.locator("#answer .sentence")).to_contain_text("Job 4.0")
        page.go_back()
        expect(page.locator("#answer .sentence")).to_contain_text(USER)
        page.go_back()
        expect(page.locator("#answer")).to_contain_text("Why is a job idle")

    def test_verbose_shows_the_clauses_that_pass(self, page: Page) -> None:
        ask(page, "job", "4.0")
        expect(page.locator("#answer")).to_contain_text("--verbose")
        lines = page.locator("#answer pre > div").count()
        page.get_by_label("Verbose").check()
        expect(page.locator("#answer")).not_to_contain_text("--verbose")
        page.reload()
        expect(page.get_by_label("Verbose")).to_be_checked()
        expect(page.locator("#answer pre > div").nth(lines)).to_be_attached()

    def test_it_shows_every_figure_on_a_phone_and_turns_dark(self, page: Page) -> None:
        page.set_viewport_size({"width": 320, "height": 640})
        page.get_by_role("button", name="4.0").click()
        expect(page.locator("#answer pre")).to_be_visible()
        expect(page.locator("#users thead .number")).to_have_text(["Usage", "Share", "Idle", "Priority"])
        cut_off = """all => all.filter(each => {
            const { width, right } = each.getBoundingClientRect();
            return width == 0 || right > 320 || each.scrollWidth > each.clientWidth;
        }).map(each => each.textContent)"""
        assert page.locator(".number, dd, pre").evaluate_all(cut_off) == []
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 28)")

    def test_it_says_so_when_the_daemon_is_gone(self, page: Page) -> None:
        expect(page.locator("#health")).to_have_text("Healthy")
        page.context.set_offline(True)
        expect(page.get_by_role("alert")).to_contain_text("does not answer. What is shown is from")
        page.context.set_offline(False)
        expect(page.get_by_role("alert")).to_be_hidden()
        page.get_by_label("Refresh").uncheck()
        expect(page.locator("#health")).to_have_text("Paused")


class TestAPoolWithSurplus:
    """Of eight slots, the quota of `small` is 2 and that of `large` 4. `small` borrows 3 more."""

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, class_pools: Pools) -> Server:
        config = """
        GROUP_NAMES = small large
        GROUP_QUOTA_small = 2
        GROUP_QUOTA_large = 4
        GROUP_ACCEPT_SURPLUS = true
        """
        pool = class_pools.start(static_slots(8) + config, negotiator=False)
        for group, user, jobs in (("small", "ann", 3), ("small", "amy", 2), ("large", "bob", 1)):
            pool.submit(f"{JOB}accounting_group = {group}", jobs, user)
        pool.wait_for_slots(8)
        pool.wait_for_idle(6)
        # No further cycle follows this one.
        assert len(pool.one_cycle().matches) == 6
        server = Server(pool, class_pools.port())
        pool.configure(f"NEGOTIATOR_HTTP_ADDRESS = {server.port}")
        pool.run("condor_reconfig", "-daemon", "master")
        wait_until_equal(lambda: server.get("/")[0], 200)
        return server

    @pytest.fixture
    def page(self, browser: Browser, server: Server) -> Iterator[Page]:
        with opened(browser, f"http://127.0.0.1:{server.port}/") as page:
            yield page

    def test_a_page_that_is_turned_on_shows_the_last_cycle(self, page: Page, server: Server) -> None:
        expect(page.locator("#health")).to_have_text("Healthy")
        expect(page.locator("#cycle")).to_contain_text("with 6 matches")
        expect(page.locator("#figures")).to_contain_text("Matches in it6")
        assert len(server.pool.cycles()) == 1

    def test_shares_add_up_to_their_group_and_to_the_pool(self, page: Page) -> None:
        expect(page.locator("#users th[scope=row]")).to_have_text(
            ["small.ann", "small.amy", "large.bob", "Groups without jobs", "The pool"]
        )
        assert column(page, "users", 1) == [2.5, 2.5, 2.2, 0.8, 8]
        expect(page.locator("#groups th[scope=row]")).to_have_text(["large", "small", "<none>", "The pool"])
        assert column(page, "groups", 2) == [2.2, 5, 0.8, 8]

    def test_an_answer_is_refreshed(self, page: Page, server: Server) -> None:
        job = f"{server.pool.submit('hold = true')}.0"
        ask(page, "job", job)
        expect(page.locator("#answer .sentence")).to_contain_text("hold")
        server.pool.run("condor_rm", job)
        expect(page.locator("#answer")).to_have_text(f"Job {job} is not in the queue.")


class TestAnEmptyPool:
    @pytest.fixture(scope="class")
    @classmethod
    def pool(cls, class_pools: Pools) -> Pool:
        pool = class_pools.start("NEGOTIATOR_INTERVAL = 1\nNEGOTIATOR_QUIET_INTERVAL = 3600", daemons=[])
        wait_for("the negotiator's ad", lambda: pool.ads("-negotiator"))
        return pool

    @staticmethod
    def reconfigure(pool: Pool, address: object, more: str = "") -> None:
        pool.configure(f"NEGOTIATOR_HTTP_ADDRESS = {address}\n{more}")
        pool.run("condor_reconfig", "-daemon", "master")

    def test_the_server_follows_the_knob_and_outlasts_a_port_in_use(self, pool: Pool, class_pools: Pools) -> None:
        first, second = Server(pool, class_pools.port()), Server(pool, class_pools.port())
        pid = pool.negotiator_pid()
        with socket.create_server(("127.0.0.1", first.port)):
            self.reconfigure(pool, first.port, "NEGOTIATOR_QUIET_INTERVAL = 0")
            warning = pool.wait_for_log(f"WARNING: cannot listen at 127.0.0.1:{first.port} .*already in use")
            pool.wait_for_log("Finished Negotiation Cycle", since=warning.end())
        wait_until_equal(lambda: first.get("/healthz"), (200, "ok\n"))
        assert first.get("/healthz", Host="example.org")[0] == 403

        self.reconfigure(pool, f"127.0.0.1:{second.port}")
        wait_until_equal(lambda: (first.get("/")[0], second.get("/")[0]), (0, 200))
        self.reconfigure(pool, "yes")
        wait_until_equal(lambda: second.get("/")[0], 0)
        pool.wait_for_log("NEGOTIATOR_HTTP_ADDRESS = yes: expected a port.*the status page is off")
        assert pool.negotiator_pid() == pid

    def test_health_and_the_empty_page(self, pool: Pool, class_pools: Pools, browser: Browser) -> None:
        server, no_collector = Server(pool, class_pools.port()), class_pools.port()
        self.reconfigure(pool, server.port, f"NEGOTIATOR.COLLECTOR_HOST = 127.0.0.1:{no_collector}")
        wait_until_equal(lambda: server.get("/healthz")[0], 503)
        assert f"cycles were aborted: cannot fetch the pool: <127.0.0.1:{no_collector}" in server.get("/healthz")[1]
        page = browser.new_page()
        page.goto(f"http://localhost:{server.port}/")
        expect(page.get_by_role("alert")).to_contain_text(
            re.compile(f"The collector at .*:{no_collector}.* cannot be reached")
        )
        expect(page.get_by_role("alert")).to_contain_text(f"cannot fetch the pool: <127.0.0.1:{no_collector}")
        expect(page.locator("#cycle")).to_contain_text("was aborted")

        logged, counted = len(pool.cycles()), server.metric("cycles_total")["finished"]
        self.reconfigure(pool, server.port)
        wait_for("quiet cycles", lambda: server.metric("cycles_total")["finished"] >= counted + 4)
        assert len(pool.cycles()) < logged + 4
        wait_until_equal(lambda: server.get("/healthz"), (200, "ok\n"))
        expect(page.locator("#health")).to_have_text("Healthy")
        expect(page.locator("#users")).to_have_text("Nobody has jobs or holds a slot.")
        expect(page.locator("#groups")).to_contain_text("no groups")
        expect(page.locator("#causes")).to_have_text("The pool had no idle jobs in the last cycle.")
