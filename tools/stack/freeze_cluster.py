"""Run a released version as a cluster, and save its state with work pending at every stage.

Run it once for each new stored format, and never overwrite a committed snapshot.
"""

import argparse
from contextlib import closing
from pathlib import Path

import psycopg
from tools.stack.processes import wait_until
from tools.stack.snapshot import save_snapshot
from tools.stack.stack import LocalStack

from voxskim import v1
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.storage.s3 import S3Store
from voxskim.sample import SAMPLE

CASE_ID = "released"


def freeze_cluster(stack: LocalStack, output_directory: Path) -> None:
    run_cli, processes = stack.run_cli, stack.processes

    def query_value(statement: str) -> object:
        with psycopg.connect(stack.settings.get_required("database_url")) as connection:
            return next(iter(connection.execute(statement).fetchone() or ()), None)

    def wait_for_job(condition: str) -> None:
        wait_until(lambda: query_value(f"SELECT 1 FROM jobs WHERE {condition}"), condition)

    run_cli("case", "create", CASE_ID, "--authority", "Order 17", "--expires", "2150-12-31")
    run_cli("access", "grant", CASE_ID, "admin", "supervisor")
    run_cli("access", "grant", CASE_ID, "upstream:recorder", "ingest")
    run_cli("enroll", CASE_ID, "core-en", SAMPLE / "speakers/core-en/second.gsm")
    run_cli("add", CASE_ID, SAMPLE / "calls/call3.gsm")
    run_cli("review", "confirm", CASE_ID, "core-en", "2")
    output_directory.mkdir(parents=True)
    (output_directory / "search.json").write_text(run_cli("search", CASE_ID, "--json"))

    processes.stop("scoring")
    run_cli("add", CASE_ID, SAMPLE / "probes/core-en.wav", "--no-wait")
    wait_for_job("kind = 'score'")
    for child in processes.find_process("features").children():
        child.suspend()
    run_cli("enroll", CASE_ID, "core-fr", SAMPLE / "speakers/core-fr/second.gsm", "--no-wait")
    wait_for_job("kind = 'analyze' AND worker != ''")
    processes.stop("ingest")
    run_cli("add", CASE_ID, SAMPLE / "probes/core-fr.wav", "--no-wait")
    processes.stop("catalog")

    # The suspended job now publishes a result that no catalog applies.
    log_path = processes.get_log_path("features")
    completed_count = log_path.read_text().count("job done")
    for child in processes.find_process("features").children():
        child.resume()
    wait_until(lambda: log_path.read_text().count("job done") > completed_count, "the result")

    inbox_key = f"inbox/{query_value('SELECT uid FROM cases')}/first.mp3"
    S3Store(stack.settings).put(inbox_key, (SAMPLE / "speakers/core-fr/first.mp3").read_bytes())
    audio_by_id = {
        "inline.mp3": {"content": (SAMPLE / "speakers/core-en/first.mp3").read_bytes()},
        "inbox.mp3": {"inbox_key": inbox_key},
    }
    with closing(KafkaBus(stack.settings)) as bus:
        for name, audio in audio_by_id.items():
            fields = {"case_id": CASE_ID, "external_id": name, "metadata": {"file": name}}
            event = v1.RecordingEvent(**fields, **audio)
            bus.publish(bus.topics.get_upstream_topic("recorder"), event.SerializeToString())
    save_snapshot(stack.settings, output_directory / "snapshot.tar.xz")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of the released version")
    parser.add_argument("output_directory", type=Path, help="such as tests/released/cluster-2")
    parser.add_argument("--port", type=int, default=7400, help="the first of 100 ports")
    arguments = parser.parse_args()
    stack = LocalStack.create(arguments.port)
    python_path = str(arguments.checkout.resolve() / "services")
    stack.environment["PYTHONPATH"] = python_path
    stack.wrapper_command = ["env", f"PYTHONPATH={python_path}"]  # for Ray
    try:
        stack.start_all()
        freeze_cluster(stack, arguments.output_directory)
    finally:
        stack.tear_down()


if __name__ == "__main__":
    main()
