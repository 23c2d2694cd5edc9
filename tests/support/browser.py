"""A headless browser that can reach only this machine, and what tests ask of a page in it."""

import json
import os
from contextlib import contextmanager

import pandas as pd

from tests.support.processes import need

AWKWARD = [
    "</script><script>document.title='ran'</script>",
    "<img src=x onerror=document.title=1>",
    "\"]+alert(1)+datum['a.b\\",
    "__proto__",
    "constructor",
    "<!-- &amp; ${x} {{ 1 }}",
]
"""Text that would act as markup, script, an expression or a template, if anything let it."""


@contextmanager
def chromium(profile):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = str(need("chromium"))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync no-proxy-server"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument(f"--user-data-dir={profile}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(str(need("chromedriver")))) as driver:
        driver.get("about:blank")
        yield Browser(driver)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, width=1200, dark=False):
        """Waits for the charts. Returns the addresses of all requests that the page made."""
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
        self.driver.get_log("performance")
        self.driver.get(url)
        self.settle()
        events = [json.loads(e["message"])["message"] for e in self.driver.get_log("performance")]
        sent = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
        addresses = [each["request"]["url"] for each in sent]
        return [address for address in addresses if not address.startswith("data:")]

    def settle(self):
        """Until no chart is being drawn. The console must have no error or warning."""
        self.driver.execute_async_script(
            "const check = () => document.querySelector('[aria-busy]') && !window.failed"
            "  ? setTimeout(check, 20) : arguments[0]();"
            "addEventListener('error', () => window.failed = true); setTimeout(check, 30);"
        )
        messages = [entry["message"] for entry in self.driver.get_log("browser")]
        assert not messages, messages

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(n => n.textContent)"
        return self.driver.execute_script(script, selector)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def facts(self):
        return dict(zip(self.texts("dt"), self.texts("dd"), strict=True))

    def table(self, title):
        """The rows that the chapter with this title shows, as text."""
        script = """
            const headings = [...document.querySelectorAll("h2")];
            const heading = headings.find(each => each.textContent == arguments[0]);
            const rows = heading.closest("section").querySelectorAll(":scope > .table tr");
            return [...rows].map(row => [...row.cells].map(cell => cell.textContent));
        """
        header, *rows = self.driver.execute_script(script, title)
        return pd.DataFrame(rows, columns=header)

    def overflow(self):
        """By how many pixels the page is wider than the window."""
        page = "document.documentElement"
        return self.driver.execute_script(f"return {page}.scrollWidth - {page}.clientWidth")
