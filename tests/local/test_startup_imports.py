import os
import subprocess
import sys

from voxskim.local.embedded import embedded

SLOW_PACKAGES = {
    *("av", "dateutil", "jinja2", "librosa", "openvino", "pandas", "phonenumbers"),
    *("prometheus_client", "pyannote", "scipy", "sklearn", "soundfile"),
}


def test_case_command_runs_without_slow_imports(tmp_path):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from voxskim.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "case", "list"]
    environment = os.environ | {"VOXSKIM_HOME": str(tmp_path)}
    with embedded(tmp_path, work=False):  # migrates the database
        modules = subprocess.check_output(command, text=True, env=environment).split()
    assert "voxskim.catalog.cases.handlers" in modules
    assert "voxskim.catalog.review.handlers" not in modules
    assert "sqlalchemy.dialects.postgresql" not in modules
    assert SLOW_PACKAGES.isdisjoint(modules)
