"""An HTTP client for the console that parses pages and submits their forms without a browser."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

from starlette.testclient import TestClient

from voxskim.console.app import create_app
from voxskim.console.authentication import OneTimeLinkAuthenticator

CASE_PATH = "/cases/harbor"
ORIGIN = "http://127.0.0.1:7480"


@dataclass
class HtmlForm:
    action: str
    fields: dict = field(default_factory=dict)
    text: str = ""  # the text content and the buttons' `aria-label`s


class ParsedPage(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self.text, self.tags, self.forms = response.status_code, "", [], []
        self._form = None
        self.feed(response.text)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attribute_pairs):
        attributes = dict(attribute_pairs)
        is_unchecked = attributes.get("type") == "checkbox" and "checked" not in attributes
        self.tags.append((tag, attributes))
        if tag == "form" and attributes.get("method") == "post":
            self._form = HtmlForm(attributes["action"])
            self.forms.append(self._form)
        elif self._form and tag == "button":
            self._form.text += attributes.get("aria-label", "")
        elif self._form and tag == "input" and not is_unchecked:
            self._form.fields.setdefault(attributes["name"], []).append(attributes.get("value"))

    def handle_endtag(self, tag):
        self._form = None if tag == "form" else self._form

    def handle_data(self, data):
        self.text += data
        if self._form:
            self._form.text += data

    def list_attribute_values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]

    @property
    def call_numbers(self):
        return re.findall(r"call(\d)\.\w{3}", self.text)


class ConsoleTestClient(TestClient):
    @classmethod
    def sign_in_with_link(cls, channel, role):
        authenticator = OneTimeLinkAuthenticator(12, role, token=role)
        client = cls(create_app(channel, authenticator, ["key"]), ORIGIN)
        client.get(authenticator.sign_in_path)
        return client

    def get_page(self, path="", expected_status=200, **parameters):
        """GET and parse a page. `path` is relative to `CASE_PATH` unless it is / or /cases..."""
        full_path = path if path.startswith("/cases") or path == "/" else CASE_PATH + path
        page = ParsedPage(self.get(full_path, params=parameters or None))
        assert page.status == expected_status, page.text
        return page

    def get_csrf_headers(self):
        """Return the header that page.js sends with each request."""
        return {"X-CSRF-Token": re.search('name="csrf" content="(.*?)"', self.get("/").text)[1]}

    def submit_form(self, page, form_text, expected_status=200, **fields):
        """Submit the first form that contains `form_text`, and return the JSON response."""
        form = next(form for form in page.forms if form_text in form.text)
        response = self.post(
            form.action, data=form.fields | fields, headers=self.get_csrf_headers()
        )
        assert response.status_code == expected_status, response.text
        return response.json()
