"""Two operators of the console: one with a browser, and one who reads its HTML with no script."""

import html
import re

import httpx

from shadowcat.service.console.screen import url
from tests.support.processes import KEY, TLS, eventually


class Operator:
    """Does only what a person can: follows links, types and presses buttons, by their words."""

    def __init__(self, browser, server):
        self.browser = browser
        self.driver = browser.driver
        self.server = server

    def open(self, page="", width=1200, dark=False, **query):
        return self.browser.open(self.server.url + url(page, **query), width, dark)

    def sign_in(self, key=KEY):
        self.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
        self.open()
        self.fill("Operator key", key)
        self.press("Sign in")

    def _find(self, selector, words, beside=None):
        script = """
            const [selector, words, beside] = arguments;
            const cells = node => [...node.closest("tr")?.cells ?? []].map(c => c.textContent);
            return [...document.querySelectorAll(selector)].find(node =>
                node.firstChild?.textContent.trim() == words.trim()
                && (!beside || cells(node).includes(beside)));
        """
        found = self.driver.execute_script(script, selector, words, beside)
        assert found, f"no {words!r} on {self.driver.title!r}"
        return found

    def field(self, label):
        return self._find("label", label).find_element("css selector", "input, select")

    def fill(self, label, text):
        if (field := self.field(label)).tag_name == "input":
            field.clear()
        field.send_keys(text)

    def click(self, words, beside=None):
        self._find("a, button", words, beside).click()

    def press(self, words, beside=None, status=200):
        """A link or a button, in the row that has the cell `beside`. Waits for the next page."""
        self.driver.execute_script("window.left = true")
        self.click(words, beside)
        arrived = "return !window.left && document.readyState == 'complete'"
        eventually(lambda: self.driver.execute_script(arrived))
        if status != 200:
            (entry,) = self.driver.get_log("browser")
            assert f"status of {status}" in entry["message"]
        self.browser.settle()

    def reads(self, selector):
        return " ".join(" ".join(self.browser.texts(selector)).split())


class Visitor:
    """Keeps cookies, and follows no redirect."""

    def __init__(self, server, **options):
        self.http = httpx.Client(
            base_url=server.url, timeout=120, trust_env=False, verify=TLS, **options
        )

    def get(self, page="", **query):
        return self.http.get(url(page, **query))

    def form(self, page="keys", **query):
        """The hidden fields of a page."""
        reply = self.get(page, **query)
        assert reply.status_code == 200, reply.text
        return hidden_fields(reply)

    def post(self, page, fields, **options):
        return self.http.post(url(page), data=fields, **options)

    def send(self, page, **fields):
        """With the token of a page that was just opened."""
        return self.post(page, self.form() | fields)

    def sign_in(self, key=KEY, **options):
        return self.post("sign-in", self.form("sign-in") | {"key": key}, **options)

    @property
    def is_signed_in(self):
        return self.get("keys").status_code == 200


def hidden_fields(reply):
    pairs = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)">', reply.text)
    return {name: html.unescape(value) for name, value in pairs}


def signed_in(server, key=KEY):
    visitor = Visitor(server)
    assert visitor.sign_in(key).status_code == 303
    return visitor


def logged(server, **query):
    """The log, oldest first, without the sign-ins."""
    entries = server.call("GET", "/v1/admin/changes", params=query)[::-1]
    return [entry for entry in entries if entry["action"] != "sign_in"]
