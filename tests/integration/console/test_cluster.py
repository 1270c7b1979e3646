"""The console with TLS, OIDC and probes, against a catalog that verifies tokens."""

import socket
import ssl
import time
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import httpx2
import pytest
import trustme
from playwright.sync_api import expect
from tests.commands import run_cli
from tests.console.oidc_issuer import FakeOidcIssuer
from tests.integration.console.browser_helpers import get_button
from tools.browser import start_console

from voxskim import v1
from voxskim.infra.rpc.auth import TokenAuthenticator
from voxskim.infra.rpc.server import start_server
from voxskim.infra.settings import Settings


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def write_certificate(path):
    """Write a certificate with its key, and return a context that trusts only it."""
    authority, ssl_context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(path)
    authority.configure_trust(ssl_context)
    return ssl_context


@pytest.fixture(scope="module")
def cluster(deployment, tmp_path_factory):
    listen, probes, pem_path = (
        find_free_address(),
        find_free_address(),
        tmp_path_factory.mktemp("tls") / "tls.pem",
    )
    url, catalog = f"https://{listen}", deployment.server.catalog
    write_certificate(pem_path)
    with ExitStack() as stack:
        issuer = stack.enter_context(closing(FakeOidcIssuer()))
        interceptor = catalog.create_interceptor(
            TokenAuthenticator(Settings(oidc_issuer=issuer.url))
        )
        server = start_server("127.0.0.1:0", catalog.register_servicers, [interceptor])
        stack.callback(server.stop)
        listener_settings = {
            "listen": listen,
            "probes": probes,
            "tls_cert": pem_path,
            "tls_key": pem_path,
        }
        process = stack.enter_context(
            start_console(
                server=server.address, **listener_settings, **issuer.build_console_settings(url)
            )
        )
        while process.poll() is None:
            with suppress(httpx2.TransportError):
                if httpx2.get(f"http://{probes}/readyz", trust_env=False).is_success:
                    break
            time.sleep(0.1)
        yield SimpleNamespace(url=url, issuer=issuer, pem_path=pem_path, catalog=server.address)
    assert process.returncode == 0


@pytest.fixture(scope="module")
def cluster_page(cluster, browser):
    with browser.new_context(base_url=cluster.url, ignore_https_errors=True) as context:
        context.set_default_timeout(90_000)
        yield context.new_page()


@pytest.fixture
def sign_in_as(deployment, cluster, cluster_page):
    """A function that opens `path` of `case_name` as an account that has only `role`."""

    def sign_in_as(role, case_name, path=""):
        deployment.set_role(case_name, f"{role}-account", role)
        cluster.issuer.user = f"{role}-account"
        cluster_page.context.clear_cookies()
        cluster_page.goto(f"/{case_name}{path}")
        return cluster_page

    return sign_in_as


def test_viewer_searches_plays_audio_is_denied_audit_and_signs_out(
    deployment, cluster, sign_in_as, shared_case_name
):
    page = sign_in_as("viewer", shared_case_name, "/recordings")
    expect(page.get_by_role("banner")).to_contain_text("viewer-account viewer")
    expect(page.get_by_role("navigation", name="Case")).not_to_contain_text("Privilege")
    expect(get_button(page, "Add recordings")).to_have_count(0)
    page.get_by_label("In a note").fill("call1")
    get_button(page, "Search").click()
    expect(page.locator(".calls .file")).to_have_text(["call1.wav"])
    page.locator(".calls .file").click()
    page.wait_for_selector("#wave canvas")
    expect(page.get_by_role("button", name="Confirm")).to_have_count(0)
    expect(page.locator("main form[method=post]:not(dialog *)")).to_have_count(0)
    with page.expect_response("**/audio?*") as audio_response:
        page.get_by_role("button", name="Play this voice").first.click()
    assert audio_response.value.status == 206
    page.goto(f"/{shared_case_name}/audit")
    expect(page.get_by_role("heading", name="Not permitted")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Signed out")).to_be_visible()
    assert (cluster.issuer.sign_out_count, page.context.cookies()) == (1, [])

    request = v1.ListAuditEntriesRequest(parent=shared_case_name, principal="viewer-account")
    audit_entries = {
        (entry.action, entry.status)
        for entry in deployment.client.oversight.ListAuditEntries(request).entries
    }
    assert {("StreamAudio", "OK"), ("ListAuditEntries", "PERMISSION_DENIED")} <= audit_entries


def test_analyst_confirms_label_and_cannot_open_withheld_call(sign_in_as, deployment, case_name):
    call = deployment.find_recording(case_name, "call1.wav")
    page = sign_in_as("analyst", case_name, call.name.removeprefix(case_name))
    expect(page.get_by_role("navigation", name="Case")).not_to_contain_text("Audit")
    get_button(page, "Confirm as core-en").click()
    expect(page.get_by_text("Confirmed by analyst-account")).to_be_visible()
    get_button(page, "Withhold as privileged…").click()
    get_button(page, "Withhold").click()
    expect(page.locator(".calls .file")).to_have_count(4)
    page.goto(f"/{call.name}")
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


def test_auditor_verifies_trail_but_cannot_open_recording(sign_in_as, shared_case_name):
    page = sign_in_as("auditor", shared_case_name, "/recordings/1")
    expect(page.get_by_role("heading", name="Not permitted")).to_be_visible()
    page.goto(f"/{shared_case_name}")
    expect(page.get_by_role("navigation", name="Case").get_by_role("link")).to_have_text(["Audit"])
    page.get_by_label("Refusals only").check()
    page.get_by_label("Who").fill("auditor-account")
    get_button(page, "Show").click()
    expect(page.locator(".audit summary")).to_have_text(["GetRecording"])
    page.get_by_role("link", name="Verify the hash chain").click()
    expect(page.get_by_role("heading", name="The hash chain is intact")).to_be_visible()


def test_renewed_certificate_is_served_without_restart(cluster):
    ssl_context = write_certificate(cluster.pem_path)
    assert httpx2.get(
        f"{cluster.url}/signed-out", verify=ssl_context, trust_env=False, timeout=90
    ).is_success


def test_invalid_case_or_listen_address_fails_at_startup(deployment):
    assert "no case 'harbour'" in run_cli("console", "harbour", expected_status=2).err
    assert "HOST:PORT" in run_cli("console", "--listen=8080", expected_status=2).err


def test_immediate_sigterm_exits_cleanly(deployment):
    with start_console(home=deployment.home) as process:
        process.stdout.readline()
    assert process.returncode == 0


def test_loopback_console_uses_user_token_with_remote_catalog(deployment, cluster):
    case_name, token = (
        deployment.create_empty_case(),
        cluster.issuer.sign_token("otto", aud="voxskim"),
    )
    deployment.set_role(case_name, "otto", "auditor")
    with start_console(
        case_name[6:], "--purpose=Inspection", server=cluster.catalog, token=token
    ) as process:
        page = httpx2.get(
            process.stdout.readline().strip(), follow_redirects=True, trust_env=False, timeout=90
        )
    assert page.url.path.endswith(f"/{case_name}/audit")
    request = v1.ListAuditEntriesRequest(parent=case_name, principal="otto")
    assert {
        entry.purpose for entry in deployment.client.oversight.ListAuditEntries(request).entries
    } == {"Inspection"}
