"""Launchers of the console and headless Chromium, for the browser tests and the benchmark."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    if not (path := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        raise FileNotFoundError("Install Chromium, or set CHROMIUM to its executable.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE_FLAGS)


@contextmanager
def start_console(*arguments: str, **settings: object) -> Iterator[subprocess.Popen[str]]:
    """Run `voxskim console` with `settings`, such as `home`. It prints the sign-in URL."""
    variables = {f"VOXSKIM_{name.upper()}": str(value) for name, value in settings.items()}
    command = [sys.executable, "-m", "voxskim", "console", *arguments]
    environment = os.environ | {"VOXSKIM_SERVER": "", "VOXSKIM_LISTEN": "127.0.0.1:0"} | variables
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
