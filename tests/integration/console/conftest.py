"""Fixtures that run `voxskim console` as a subprocess, with Chromium and sample cases."""

import io
import itertools
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect
from tests.commands import run_cli
from tools.browser import launch_chromium, start_console

from voxskim import v1
from voxskim.client import Client
from voxskim.local.embedded import embedded
from voxskim.sample import SAMPLE

expect.set_options(timeout=90_000)  # only reached on failure, or on a heavily loaded machine
_case_numbers = itertools.count(1)

RESET_PAGE_SCRIPT = """() => {
  for (const form of document.forms) form.reset();
  for (const audio of document.querySelectorAll("audio")) audio.pause();
  sessionStorage.clear();
  return document.body?.ariaBusy !== "true";
}"""


class EmbeddedDeployment:
    """API access to the data directory that the console serves."""

    def __init__(self, home, server):
        self.home, self.server, self.client = home, server, Client(server.channel)
        self.principal = self.client.cases.GetCaller(v1.GetCallerRequest()).principal
        self._archive = None

    def set_role(self, case_name, principal, role):
        grant = v1.Grant(principal=principal, roles=[f"ROLE_{role.upper()}"])
        self.client.cases.SetGrant(v1.SetGrantRequest(parent=case_name, grant=grant))

    def create_empty_case(self):
        authority = {"reference": "Order 17", "expire_time": datetime.now(UTC) + timedelta(30)}
        case = v1.Case(authority=authority)
        request = v1.CreateCaseRequest(case_id=f"case{next(_case_numbers)}", case=case)
        name = self.client.cases.CreateCase(request).name
        self.set_role(name, self.principal, "supervisor")
        return name

    def create_full_case(self):
        """Return a case with the sample's speakers and calls. It is imported from an archive."""
        if not self._archive:
            name = self.create_empty_case()
            run_cli("enroll", name[6:], "--speakers", SAMPLE / "speakers", "--no-wait")
            run_cli("add", name[6:], SAMPLE / "calls", "--manifest", SAMPLE / "calls.csv")
            chunks = self.client.cases.ExportCase(v1.ExportCaseRequest(name=name))
            self._archive = b"".join(chunk.content for chunk in chunks)
        grant = v1.Grant(principal=self.principal, roles=[v1.ROLE_SUPERVISOR])
        name = self.client.import_case(
            f"case{next(_case_numbers)}", io.BytesIO(self._archive), [grant]
        ).name
        self.client.wait(name)
        return name

    def find_recording(self, case_name, file):
        request = v1.SearchRecordingsRequest(parent=case_name, query={"text": file})
        [recording] = self.client.search.SearchRecordings(request).recordings
        return recording


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch, embedded(home, work=False) as server:
        patch.setenv("VOXSKIM_HOME", str(home))
        patch.delenv("VOXSKIM_SERVER", raising=False)
        yield EmbeddedDeployment(home, server)


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def signed_in_page(deployment, browser):
    """The tab that opened the console's sign-in URL. Tests share it, since a new tab is slow."""
    with start_console(home=deployment.home) as process, browser.new_context() as context:
        context.set_default_timeout(90_000)
        page = context.new_page()
        page.goto(process.stdout.readline().strip())
        base_url, open_url = page.url, page.goto
        # Tests give paths without the base path, which would cost a redirect by resume.js.
        page.goto = lambda url, **options: open_url(
            urljoin(base_url, url.removeprefix("/")), **options
        )
        yield page
    assert process.returncode == 0


@pytest.fixture
def page(signed_in_page):
    """A page that fails its test on a script error or a Content-Security-Policy violation."""
    page, viewport_size, errors = signed_in_page, signed_in_page.viewport_size, []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: "Policy" in message.text and errors.append(message.text),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    page.unroute_all(behavior="ignoreErrors")
    page.emulate_media(media="null")
    page.set_viewport_size(viewport_size)
    page.wait_for_function(RESET_PAGE_SCRIPT)  # unlike `evaluate`, it outlasts a navigation
    assert not errors


@pytest.fixture
def case_name(deployment):
    return deployment.create_full_case()


@pytest.fixture(scope="session")
def shared_case_name(deployment):
    """A full case for tests that do not depend on its labels, marks or notes, or restore them."""
    return deployment.create_full_case()


@pytest.fixture(scope="session")
def find_shared_recording(deployment, shared_case_name):
    return partial(deployment.find_recording, shared_case_name)
