"""Most commands are tested with --server, against one catalog whose workers stay warm.

Tests that need correct labels on the sample use the neural engine.
"""

import itertools

import pytest
from tests.commands import CREATE_CASE_OPTIONS, run_cli

from voxskim.infra.rpc.identity import Identity, parse_bearer_token
from voxskim.local.embedded import embedded

GRANT_OPTIONS = ["--grant", "sam=supervisor", "--grant", "ann=analyst"]

_case_numbers = itertools.count()


def authenticate_by_token(metadata):
    """A token is its user's name. `sam` supervises each case, and is the administrator."""
    user = parse_bearer_token(metadata)
    return Identity(user, is_admin=user == "sam")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with embedded(
        tmp_path_factory.mktemp("server"), jobs=1, authenticator=authenticate_by_token
    ) as embedded_server:
        yield embedded_server


@pytest.fixture
def switch_user(server, monkeypatch):
    """Point commands at the server, and return a function that switches the user."""
    monkeypatch.setenv("VOXSKIM_SERVER", server.address)
    monkeypatch.setenv("VOXSKIM_TOKEN", "sam")
    return lambda user: monkeypatch.setenv("VOXSKIM_TOKEN", user)


@pytest.fixture
def create_case(switch_user):
    def create(*options):
        case_id = f"case{next(_case_numbers)}"
        run_cli("case", "create", case_id, *CREATE_CASE_OPTIONS, *GRANT_OPTIONS, *options)
        return case_id

    return create


@pytest.fixture(scope="session")
def archive(tmp_path_factory, sample):
    """The sample as a case, made by the embedded commands. Recording N is callN."""
    directory = tmp_path_factory.mktemp("archive")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOXSKIM_HOME", str(directory / "home"))
        patch.delenv("VOXSKIM_SERVER", raising=False)
        locale_options = ["--timezone", "Asia/Tokyo", "--region", "US"]
        run_cli("case", "create", "sample", *CREATE_CASE_OPTIONS, *locale_options)
        run_cli("enroll", "sample", "--speakers", sample / "speakers", "--no-wait")
        run_cli("add", "sample", sample / "calls", "--manifest", sample / "calls.csv", "--jobs", 1)
        run_cli("case", "export", "sample", directory / "sample.zip")
    return directory / "sample.zip"


@pytest.fixture
def case(archive, switch_user):
    """A fresh copy of the sample case, for a test that modifies it."""
    case_id = f"case{next(_case_numbers)}"
    run_cli("case", "import", case_id, archive, *GRANT_OPTIONS, "--override-erasure", "test")
    return case_id


@pytest.fixture(scope="session")
def _shared_case_ids():
    return []


@pytest.fixture
def shared_case(request, switch_user, _shared_case_ids):
    """One copy of the sample case for all the tests that only read it."""
    if not _shared_case_ids:
        _shared_case_ids.append(request.getfixturevalue("case"))
    return _shared_case_ids[0]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty data directory, on which commands run embedded."""
    monkeypatch.setenv("VOXSKIM_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("VOXSKIM_SERVER", raising=False)
    return tmp_path / "home"
