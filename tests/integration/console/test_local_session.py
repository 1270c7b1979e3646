"""The session of the console on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect


def test_cookie_is_not_sent_to_another_port(page, shared_case_name):
    received_headers = []

    class RecordingHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            received_headers.append(self.headers)
            self.send_response(200)
            self.end_headers()

    page.goto(f"/{shared_case_name}/speakers")
    with ThreadingHTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            for path in "", shared_case_name:
                url = f"http://127.0.0.1:{server.server_port}/{path}"
                page.evaluate("url => setTimeout(() => location.assign(url))", url)
                page.wait_for_url(url)
        finally:
            server.shutdown()
    assert page.context.cookies()
    assert len(received_headers) >= 2
    for headers in received_headers:
        assert "Cookie" not in headers
        assert "/~" not in headers.get("Referer", "")


def test_bookmark_from_earlier_run_opens_its_search(page, shared_case_name):
    page.goto("/")
    origin = page.url.partition("/~")[0]
    page.goto(f"{origin}/~earlier/{shared_case_name}/recordings?text=call5")
    expect(page.locator(".calls .file")).to_have_text(["call5.gsm"])
