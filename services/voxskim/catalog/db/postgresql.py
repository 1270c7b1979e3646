"""PostgreSQL's connection URL, and the settings of each transaction.

Nothing is kept in a session, because a pooler such as PgBouncer may run each transaction in
another one.
"""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ARRAY, URL, Connection, Table, func, literal, make_url, select
from sqlalchemy.exc import DBAPIError

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import is_loopback

CONNECT_ARGUMENTS = {"prepare_threshold": None}  # prepared statements belong to a session

_PLAN_CACHE_SETTING = "plan_cache_mode = force_custom_plan"  # cases differ too much to share a plan
_MIN_SHARED_PLAN_ROW_COUNT = 500
_TRANSACTION_SETTINGS = (
    "jit = off",  # compiling takes longer than any of these queries
    "max_parallel_workers_per_gather = 0",  # and so does starting a worker
    _PLAN_CACHE_SETTING,
    "work_mem = '32MB'",  # holds the ids of a large case
    "random_page_cost = 1.1",
    # Otherwise a replica on a lost machine would keep its lock on a case for two hours.
    "tcp_keepalives_idle = 10",
    "tcp_keepalives_interval = 5",
    "tcp_keepalives_count = 4",
    "tcp_user_timeout = 30000",
)
# The client's keepalives, which detect a lost server. The URL may override them.
_LIBPQ_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_MULTI_HOST_URL_PATTERN = re.compile(r"(\w[\w+]*://(?:[^@]*@)?+)([^/?]*,[^/?]*)(.*)")
_HOST_PATTERN = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


def parse_postgresql_url(text: str) -> URL:
    """Parse a URL of libpq or SQLAlchemy, and add the default options."""
    url = _parse_multi_host_url(text) or make_url(text)
    url = url.set("postgresql+psycopg")
    options = url.get_dialect()().create_connect_args(url)[1]
    defaults = _LIBPQ_DEFAULTS | _select_ssl_mode(options)
    if "," in options.get("host", ""):
        defaults["target_session_attrs"] = "read-write"  # skips the standbys
    return url.set(query={**defaults, **url.query})


def begin_transaction(connection: Connection, isolation_level: str) -> None:
    """Apply the settings in one round trip, which also replaces the pool's check for liveness."""
    settings = (f"SET LOCAL {item}" for item in _TRANSACTION_SETTINGS)
    statement = "; ".join([f"SET TRANSACTION ISOLATION LEVEL {isolation_level}", *settings])
    try:
        connection.exec_driver_sql(statement)
    except DBAPIError as error:
        if not error.connection_invalidated:
            raise
        connection.rollback()  # the server closed this pooled connection, so open a new one
        connection.exec_driver_sql(statement)


def insert_columns(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert `rows` of numbers in one statement, with an array for each column."""
    names = list(rows[0])
    arrays = (literal([row[name] for row in rows], ARRAY(table.c[name].type)) for name in names)
    statement = table.insert().from_select(names, select(*map(func.unnest, arrays)))
    # Planning each row's foreign key checks anew would take most of the time.
    if shares_plans := len(rows) >= _MIN_SHARED_PLAN_ROW_COUNT:
        connection.exec_driver_sql("SET LOCAL plan_cache_mode = auto")
    connection.execute(statement)
    if shares_plans:
        connection.exec_driver_sql(f"SET LOCAL {_PLAN_CACHE_SETTING}")


def _parse_multi_host_url(text: str) -> URL | None:
    """Move the hosts of `postgresql://one:5432,two:5432/name` into the query, for SQLAlchemy."""
    if not (match := _MULTI_HOST_URL_PATTERN.fullmatch(text)):
        return None
    prefix, addresses, suffix = match.groups()
    matches = filter(None, map(_HOST_PATTERN.fullmatch, addresses.split(",")))
    hosts, ports = zip(*(match.groups("5432") for match in matches), strict=True)
    query = {"host": ",".join(hosts), "port": ",".join(ports)}
    return make_url(prefix + suffix).update_query_dict(query)


def _select_ssl_mode(options: Mapping[str, str]) -> dict[str, str]:
    """Require verified TLS beyond loopback, where libpq's default falls back to plaintext."""

    def get_option(name: str) -> str:
        return options.get(name) or os.environ.get(f"PG{name.upper()}", "")

    hosts = (get_option("hostaddr") or get_option("host")).split(",")
    if all(map(_is_local_host, hosts)) and not get_option("service"):
        return {}
    if (ssl_mode := get_option("sslmode")) in ("allow", "prefer"):
        raise UsageError(
            f"The database is beyond loopback, and sslmode={ssl_mode} can fall back to plaintext."
            " Use sslmode=verify-full, or sslmode=disable on a private network."
        )
    return {"sslmode": ssl_mode or "verify-full"}


def _is_local_host(host: str) -> bool:
    is_unix_socket = not host or host.startswith(("/", "@"))
    return is_unix_socket or is_loopback(f"[{host}]" if ":" in host else host)
