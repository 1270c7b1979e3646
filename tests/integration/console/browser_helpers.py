"""Helpers that drive a Playwright page."""

from contextlib import contextmanager

from playwright.sync_api import expect


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def wait_until_idle(page):
    """Wait until the page's action queue is empty."""
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")


def drop_paths(page, *paths, x=600, y=400):
    """Simulate a native drag and drop of the files and directories `paths` onto `page`."""
    cdp_session = page.context.new_cdp_session(page)
    drag_data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for event_type in "dragEnter", "dragOver", "drop":
        cdp_session.send(
            "Input.dispatchDragEvent", {"type": event_type, "x": x, "y": y, "data": drag_data}
        )


@contextmanager
def block_requests(page, url_pattern):
    """Delay the requests that match `url_pattern` until the block exits."""
    blocked_routes, is_blocking = [], True
    page.route(
        url_pattern,
        lambda route: blocked_routes.append(route) if is_blocking else route.continue_(),
    )
    yield
    is_blocking = False
    for route in blocked_routes:
        route.continue_()
