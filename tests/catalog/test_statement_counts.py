"""The database round trips that one recording costs, from its upload to its labels."""

from contextlib import contextmanager

from sqlalchemy import event
from tests.catalog.harness import CASE_NAME
from tools.bench.seeding import seed_case

_PIPELINE = "ingest", "features", "scoring"


@contextmanager
def record_transactions(database):
    """Yield a list that receives the statements of each transaction, without its set-up."""
    transactions = []

    def record_statement(connection, cursor, statement, *_):
        if statement.startswith(("BEGIN", "SET TRANSACTION")):
            transactions.append([])
        else:
            transactions[-1].append(statement)

    engine = database._engine  # not the class: other tests' services may still poll their databases
    event.listen(engine, "before_cursor_execute", record_statement)
    try:
        yield transactions
    finally:
        event.remove(engine, "before_cursor_execute", record_statement)


def test_one_recording_stays_within_its_transaction_and_statement_counts(empty):
    # Over 256 recordings, so that a new one does not enter the case's statistics.
    seed_case(empty.catalog, "harbor", 300)
    empty.upload_recording("call3.gsm", external_id="first")  # the same people, as unknowns
    empty.run_pending_jobs()
    with record_transactions(empty.database) as transactions:
        empty.upload_recording("call3.gsm")
        for service in _PIPELINE:
            [job] = empty.job_queue.lease_jobs(service, 1)
            empty.job_queue.complete_job(empty.execute_job(job))
    assert empty.viewer.GetProgress(name=CASE_NAME).idle
    assert len(transactions) == 9
    assert sum(map(len, transactions)) <= 107
