"""Helpers for the tests of bundles and redactions."""

import csv
import io
import json
from zipfile import ZipFile

import soundfile
from tests.catalog.harness import CASE_NAME


class Bundle:
    def __init__(self, content):
        with ZipFile(io.BytesIO(content)) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}

    @property
    def recording_ids(self):
        return [int(name.split("/")[1]) for name in self.members if name.endswith("recording.json")]

    @property
    def withholding_log(self):
        rows = self.read_csv("withheld.csv")
        return [(int(row["recording"]), row["withheld"], row["reason"]) for row in rows]

    def read_csv(self, name):
        return list(csv.DictReader(io.StringIO(self.members[name].decode())))

    def read_json(self, recording_id, name="recording.json"):
        return json.loads(self.members[f"recordings/{recording_id}/{name}"])

    def read_samples(self, recording_id, name):
        """Return int16 samples, shaped (channels, samples)."""
        file = io.BytesIO(self.members[f"recordings/{recording_id}/{name}"])
        return soundfile.read(file, dtype="int16", always_2d=True)[0].T

    def find_patterns(self, *patterns):
        """Return the `patterns` (str or bytes) that occur in any member or member name."""
        content = b"\n".join([*map(str.encode, self.members), *self.members.values()])
        return [p for p in patterns if (p.encode() if isinstance(p, str) else p) in content]


def export_bundle(client, **fields):
    return Bundle(client.ExportBundle(parent=CASE_NAME, **fields))


def create_redaction(client, recording_name, start_seconds, end_seconds, reason="Medical"):
    turn = {"start_seconds": start_seconds, "end_seconds": end_seconds}
    return client.CreateRedaction(name=recording_name, turn=turn, reason=reason)


def list_redacted_ranges(client, **fields):
    redactions = client.ListRedactions(parent=CASE_NAME, **fields).redactions
    return [(item.turn.start_seconds, item.turn.end_seconds) for item in redactions]
