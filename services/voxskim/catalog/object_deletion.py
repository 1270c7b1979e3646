"""Deleting the objects whose deletion a committed transaction has scheduled."""

import sqlalchemy as sa

from voxskim.catalog import clock
from voxskim.catalog.db.tables import SweepRow, sweeps
from voxskim.catalog.resources import CatalogResources
from voxskim.infra.storage.object_store import ObjectStore

_BATCH_SIZE = 1000


def delete_due_objects(resources: CatalogResources) -> set[str]:
    """Return the keys that the store did not delete. They stay scheduled, and block no others."""
    is_due = sweeps.c.due_at <= clock.get_current_time_us()
    statement = sa.select(sweeps).where(is_due).order_by(sweeps.c.id).limit(_BATCH_SIZE)
    failed_keys, last_id = set[str](), 0
    while True:
        with resources.database.begin_read() as connection:
            results = connection.execute(statement.where(sweeps.c.id > last_id))
            rows = [SweepRow(*row) for row in results]
        if not rows:
            return failed_keys
        due_keys, last_id = {row.key for row in rows}, rows[-1].id
        failed_keys.update(key for key in due_keys if not _try_deletion(resources.store, key))
        if done_ids := [row.id for row in rows if row.key not in failed_keys]:
            with resources.database.begin_write() as connection:
                connection.execute(sweeps.delete().where(sweeps.c.id.in_(done_ids)))


def _try_deletion(store: ObjectStore, key: str) -> bool:
    try:
        (store.delete_prefix if key.endswith("/") else store.delete)(key)
    except ConnectionError:  # an outage, in which every other key would time out too
        raise
    except OSError, ValueError:
        return False
    return True
