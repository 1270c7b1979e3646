"""The options that a database URL gives to libpq. No connection is made."""

import pytest

from voxskim.catalog.db.postgresql import parse_postgresql_url
from voxskim.errors import UsageError


def get_options(text):
    url = parse_postgresql_url(text)
    return url.get_dialect()().create_connect_args(url)[1]


@pytest.mark.parametrize(
    ("location", "expected_mode"),
    [
        ("db.invalid/name", "verify-full"),
        ("localhost,db.invalid/name", "verify-full"),
        ("/name?host=db.invalid", "verify-full"),
        ("localhost/name?hostaddr=192.0.2.1", "verify-full"),
        ("db.invalid/name?sslmode=disable", "disable"),
        ("127.0.0.1:5433/name", None),
        ("[::1],localhost/name", None),
        ("/name?host=/run/postgresql", None),
    ],
)
def test_tls_is_the_default_beyond_loopback(location, expected_mode):
    assert get_options(f"postgresql://user@{location}").get("sslmode") == expected_mode


def test_libpq_variables_are_considered(monkeypatch):
    monkeypatch.setenv("PGHOST", "db.invalid")
    monkeypatch.setenv("PGSSLMODE", "verify-ca")
    assert get_options("postgresql:///name")["sslmode"] == "verify-ca"
    with pytest.raises(UsageError, match="sslmode=prefer can fall back to plaintext"):
        get_options("postgresql:///name?sslmode=prefer")


def test_multi_host_url_selects_the_primary():
    options = get_options("postgres://user:a,b%40@one.invalid:5433,[2001:db8::1]/name?options=a,b")
    assert (options["host"], options["port"]) == ("one.invalid,2001:db8::1", "5433,5432")
    assert (options["password"], options["dbname"], options["options"]) == ("a,b@", "name", "a,b")
    assert options["target_session_attrs"] == "read-write"
    assert get_options("postgresql://user:a,b@localhost/name")["password"] == "a,b"
