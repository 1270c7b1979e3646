"""The secret path prefix that confines the local console's cookie to the console.

Browsers send a cookie to every port of its host, but only to URLs under its path. A server on
another port therefore receives the cookie only if it knows the prefix, so no response reveals the
prefix to a client that has neither sent it nor just signed in. Handlers and templates use URLs
without the prefix.
"""

import re
import secrets

from starlette.types import Scope

# Jinja escapes quotation marks in values, so only a template's own attributes match.
_URL_ATTRIBUTE_PATTERN = re.compile(r'(\s(?:href|src|action|formaction)=")(?=/(?!static/))')


def generate_base_path() -> str:
    return f"/~{secrets.token_urlsafe(16)}"  # resume.js recognizes the tilde


def strip_base_path(scope: Scope, base_path: str) -> bool:
    """Remove `base_path` from the path in `scope`, and return whether it was there."""
    prefix, path = scope["path"][: len(base_path)], scope["path"][len(base_path) :]
    if not secrets.compare_digest(prefix.encode(), base_path.encode()):
        return False
    scope["path"] = path or "/"
    return True


def prefix_html_urls(html: str, base_path: str) -> str:
    """Insert `base_path` into the absolute paths of links and forms, except static files."""
    return _URL_ATTRIBUTE_PATTERN.sub(rf"\1{base_path}", html) if base_path else html
