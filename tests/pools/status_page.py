"""What the tests of the status page share."""

import http.client
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from harness import Pool
from harness.programs import LAB
from harness.waiting import DEADLINE_SECONDS


@dataclass
class Server:
    pool: Pool
    port: int

    def get(self, path: str, **headers: str) -> tuple[int, str]:
        """The status is 0 if nothing listens."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_SECONDS)
        try:
            connection.request("GET", path, headers=headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        except ConnectionError:
            return 0, ""
        finally:
            connection.close()

    def metric(self, name: str) -> dict[str, float]:
        """By the value of the label, if there is one."""
        samples = (
            each for family in text_string_to_metric_families(self.get("/metrics")[1]) for each in family.samples
        )
        return {"".join(each.labels.values()): each.value for each in samples if each.name == f"negotiator_{name}"}


def monitoring_tool(name: str) -> Path:
    """nginx or promtool, fetched when first used."""
    return Path(subprocess.check_output([LAB / "get-monitoring"], text=True).strip(), name)


@contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium")
    assert path, "chromium is not on the PATH"
    expect.set_options(timeout=DEADLINE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def opened(browser: Browser, address: str, *, touch: bool = False) -> Iterator[Page]:
    """Fails the test at any script error, dialog, breach of the policy or request to elsewhere."""
    page = browser.new_page(has_touch=touch)
    home = address.partition("?")[0]
    faults: list[object] = []
    page.set_default_timeout(DEADLINE_SECONDS * 1000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("dialog", lambda dialog: dialog.dismiss())
    page.on("console", lambda line: None if "Failed to load resource" in line.text else faults.append(line.text))
    page.on("request", lambda request: None if request.url.startswith(home) else faults.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert faults == []


def cells(page: Page, section: str, name: str) -> Locator:
    """The numbers in the row that has a button of that name."""
    button = page.get_by_role("button", name=name, exact=True)
    return page.locator(f"#{section} tr").filter(has=button).locator("td.number")


def ask(page: Page, kind: str, subject: str) -> None:
    page.get_by_label("Ask about").select_option(kind)
    page.get_by_label("Job id or name").fill(subject)
    page.get_by_label("Job id or name").press("Enter")
