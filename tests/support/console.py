"""Two operators of the console: one with a browser, and one who reads its HTML with no script."""

import html
import re
from contextlib import closing

import httpx

from shadowcat.service.console.screen import url
from shadowcat.service.messages import ItemAlarm, ItemCheck
from shadowcat.service.store import item_checks
from shadowcat.service.store.database import Database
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


def words(reply):
    """The text of a page, with single spaces."""
    assert reply.status_code == 200, reply.text
    return " ".join(html.unescape(re.sub(r"<script.*?</script>|<[^>]*>", " ", reply.text)).split())


def rows(reply, title):
    """Of the chapter with this title, each as a dict by heading."""
    chapter = reply.text.partition(f"<h2>{title}</h2>")[2].partition("</section>")[0]
    header, *others = (
        [
            html.unescape(re.sub("<[^>]*>", "", cell))
            for cell in re.findall("<t[hd].*?</t[hd]>", row)
        ]
        for row in re.findall("<tr>(.*?)</tr>", chapter)
    )
    return [dict(zip(header, row, strict=True)) for row in others]


def raise_alarm(server, test, item):
    fields = {"since": "e", "since_time": 0, "answers_since": 40, "size": -1.5, "in_use": True}
    check = ItemCheck(alarms=[ItemAlarm(item=item, flag="easier", **fields)])
    with closing(Database(server.database)) as database:
        item_checks.store(database, test, "", check.model_dump_json())


def signed_in(server, key=KEY):
    visitor = Visitor(server)
    assert visitor.sign_in(key).status_code == 303
    return visitor


def logged(server, **query):
    """The log, oldest first, without the sign-ins."""
    entries = server.call("GET", "/v1/admin/changes", params=query)[::-1]
    return [entry for entry in entries if entry["action"] != "sign_in"]
