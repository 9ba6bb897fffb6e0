"""The status page behind a real nginx, while the pool's daemons hang or stop."""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import dedent

import pytest
from playwright.sync_api import Browser, Page, Request, expect

from harness import Pool, Pools, wait_until_equal
from harness.programs import REPOSITORY
from layouts import static_slots
from status_page import Server, chromium, monitoring_tool, opened

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        {from_the_manual}
        location / {{ proxy_pass {upstream}; }}
        location /hasty/ {{ proxy_pass {upstream}; proxy_read_timeout 1s; }}
        location /login/ {{ proxy_pass {upstream}; }}
        location = /login/status.json {{ types {{}} default_type text/html; return 200 "<h1>nginx: log in</h1>"; }}
        location = /login/why {{ return 403; }}
    }}
}}
"""


def location_in_the_manual(port: int) -> str:
    manual = (REPOSITORY / "docs" / "monitoring.md").read_text()
    found = re.search(r"^    location /negotiator/ \{.*?^    \}", manual, re.M | re.S)
    assert found
    return dedent(found[0]).replace("9680", str(port))


@contextmanager
def hung(pool: Pool, daemon: str) -> Iterator[None]:
    pid = int(
        re.findall(rf'Started DaemonCore process ".*{daemon}", pid and pgroup = (\d+)', pool.log("MasterLog"))[-1]
    )
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def expect_health(page: Page, word: str, banner: str | re.Pattern[str] = "") -> None:
    expect(page.locator("#problem")).to_contain_text(banner)
    expect(page.locator("#health")).to_have_text(word)
    expect(page.locator("body")).not_to_contain_text(re.compile("nginx|<html|Gateway", re.I), use_inner_text=True)


class TestBehindNginx:
    """After its one cycle the negotiator has no other, so it is not a cycle that finds a daemon hung."""

    @pytest.fixture(scope="class")
    @classmethod
    def browser(cls) -> Iterator[Browser]:
        with chromium() as browser:
            yield browser

    @pytest.fixture(scope="class")
    @classmethod
    def proxy(cls, class_pools: Pools) -> Server:
        upstream = class_pools.port()
        pool = class_pools.start(static_slots(1) + f"NEGOTIATOR_HTTP_ADDRESS = {upstream}", negotiator=False)
        pool.submit("request_memory = 900000")
        pool.wait_for_slots(1)
        pool.wait_for_idle(1)
        pool.one_cycle()
        proxy = Server(pool, class_pools.port())
        config = NGINX.format(
            port=proxy.port,
            upstream=f"http://127.0.0.1:{upstream}/",
            from_the_manual=location_in_the_manual(upstream),
        )
        pool.spawn(monitoring_tool("nginx"), "-p", pool.folder, "-e", "stderr", "-c", pool.write("nginx.conf", config))
        wait_until_equal(lambda: proxy.get("/healthz"), (200, "ok\n"))
        return proxy

    @pytest.fixture
    def page(self, browser: Browser, proxy: Server) -> Iterator[Page]:
        with opened(browser, f"http://127.0.0.1:{proxy.port}/negotiator/?q=1.0") as page:
            expect(page.locator("#answer .sentence")).to_contain_text("Job 1.0 is idle")
            expect_health(page, "Healthy")
            yield page

    @pytest.mark.parametrize("path", ["/", "/negotiator/"])
    def test_all_of_it_works_under_any_path(self, browser: Browser, proxy: Server, path: str) -> None:
        home = f"http://127.0.0.1:{proxy.port}{path}"
        with opened(browser, home) as page:
            expect_health(page, "Healthy")
            page.locator("#causes").get_by_role("button", name="1.0").click()
            expect(page.locator("#answered")).to_contain_text("from the cycle of")
            assert page.url == f"{home}?q=1.0"
            page.goto(f"{home}?q=7.0")
            expect(page.locator("#answer")).to_have_text("Job 7.0 is not in the queue.")
            assert page.get_by_role("link", name="metrics").evaluate("link => link.href") == f"{home}metrics"
        assert "negotiator_pool_slots 1" in proxy.get(f"{path}metrics", Host="cm.example.org")[1]

    def test_a_login_page_is_not_shown_as_ours(self, browser: Browser, proxy: Server) -> None:
        with opened(browser, f"http://127.0.0.1:{proxy.port}/login/?q=1.0") as page:
            expect(page.locator("#answer")).to_have_text("A proxy refuses access to the negotiator, with status 403.")
            expect_health(page, "No answer", "Something other than the negotiator answers")

    def test_a_hung_collector_and_schedd_are_named(self, page: Page, proxy: Server) -> None:
        pool = proxy.pool
        schedd = pool.ads("-schedd")[0]["Name"]
        with hung(pool, "collector"), hung(pool, "schedd"):
            expect_health(page, "Warning", re.compile(f"The collector at .*:{pool.port}.* has not answered"))
            expect_health(page, "Warning", f"the schedd {schedd} has not answered")
            status, text = proxy.get("/healthz")
            assert status == 200 and text.startswith("ok: the collector at")
        expect_health(page, "Healthy")
        assert len(pool.cycles()) == 1

    def test_a_hung_negotiator_is_named_before_any_time_out(self, page: Page, browser: Browser, proxy: Server) -> None:
        given_up: list[Request] = []
        page.on("requestfailed", lambda request: given_up.append(request))
        page.on("response", lambda response: None if response.ok else given_up.append(response.request))
        with opened(browser, f"http://127.0.0.1:{proxy.port}/hasty/") as hasty, hung(proxy.pool, "negotiator"):
            expect_health(page, "No answer", "The negotiator does not answer. What is shown is from")
            assert given_up == []
            expect_health(hasty, "No answer", "a proxy in front of it gives status 504")
        expect_health(page, "Healthy")

    def test_a_stopped_negotiator_is_named(self, page: Page, proxy: Server) -> None:
        proxy.pool.stop_negotiator()
        expect_health(page, "No answer", "The negotiator does not answer: a proxy in front of it gives status 502.")
        page.get_by_role("button", name="Ask", exact=True).click()
        expect(page.locator("#answer")).to_contain_text("status 502")
        expect_health(page, "No answer")
