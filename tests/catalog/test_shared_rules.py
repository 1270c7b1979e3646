"""The rules that cases share with the file tools: speakers' names and enrollment warnings."""

import pytest
from tests.catalog.harness import (
    CASE_NAME,
    SPEAKER_EN,
    SPEAKER_FR,
    UNKNOWN_1,
    capture_rpc_error,
)

from voxskim.catalog.db.tables import speakers
from voxskim.sample import SAMPLE


def create_speaker(client, display_name, **fields):
    return client.CreateSpeaker(parent=CASE_NAME, speaker={"display_name": display_name}, **fields)


def rename_speaker(client, name, display_name):
    return client.UpdateSpeaker(
        speaker={"name": name, "display_name": display_name},
        update_mask={"paths": ["display_name"]},
    )


def export_rttm(client, case=CASE_NAME):
    return client.ExportResults(parent=case, format="FORMAT_RTTM").decode()


@pytest.mark.parametrize(
    ("existing_name", "new_name"), [("Ann Lee", "Ann_Lee"), ("ann_lee", "ANN \u00a0LEE")]
)
def test_name_that_collides_in_rttm_is_refused(full, existing_name, new_name):
    analyst = full.analyst
    rename_speaker(analyst, SPEAKER_EN, existing_name)
    promotion = {"name": UNKNOWN_1, "speaker": {"display_name": new_name}}
    assert {
        capture_rpc_error(create_speaker, analyst, new_name),
        capture_rpc_error(create_speaker, analyst, new_name, allow_existing=True),
        capture_rpc_error(rename_speaker, analyst, SPEAKER_FR, new_name),
        capture_rpc_error(analyst.PromoteUnknown, **promotion),
        capture_rpc_error(full.verifier.EnrollCaller, parent=CASE_NAME, identity=new_name),
    } == {"ALREADY_EXISTS"}
    assert rename_speaker(analyst, SPEAKER_EN, new_name).display_name == new_name


def test_collision_does_not_reveal_a_privileged_speaker(full):
    rename_speaker(full.analyst, SPEAKER_EN, "Ann Lee")
    full.mark_privileged(speaker=SPEAKER_EN)
    assert create_speaker(full.analyst, "Ann_Lee").display_name == "Ann_Lee"
    assert full.supervisor.GetSpeaker(name=SPEAKER_EN).display_name == "Ann Lee (privileged 1)"


def test_existing_names_that_collide_stay_usable_and_distinct_in_rttm(full):
    expected_rttm = (
        export_rttm(full.viewer).replace("core-en", "Ann_Lee").replace("core-fr", "Ann_Lee-2")
    )
    assert " Ann_Lee " in expected_rttm
    assert " Ann_Lee-2 " in expected_rttm
    with full.database.begin_write() as connection:  # format 1 allowed both names
        for speaker_id, name in [(1, "Ann Lee"), (2, "Ann_Lee")]:
            statement = speakers.update().where(speakers.c.id == speaker_id)
            connection.execute(statement.values(display_name=name, folded_name=name.lower()))

    assert export_rttm(full.viewer) == expected_rttm
    full.import_archive(full.supervisor.ExportCase(name=CASE_NAME), "copy")
    assert export_rttm(full.viewer, "cases/copy") == expected_rttm
    assert create_speaker(full.analyst, "Ann_Lee", allow_existing=True).name == SPEAKER_FR
    assert rename_speaker(full.analyst, SPEAKER_FR, "ANN_LEE").display_name == "ANN_LEE"
    assert (
        capture_rpc_error(rename_speaker, full.analyst, SPEAKER_FR, "Ann Lee") == "ALREADY_EXISTS"
    )


def test_second_voice_in_an_enrollment_file_gives_a_warning(empty):
    files = [*sorted((SAMPLE / "speakers/core-en").iterdir()), SAMPLE / "calls/call1.wav"]
    speaker_name = empty.enroll_speaker("core-en", files=files)
    empty.run_pending_jobs()

    *single_voice_samples, call_sample = empty.viewer.ListSamples(parent=speaker_name).samples
    assert not any(sample.warnings for sample in single_voice_samples)
    [warning] = call_sample.warnings
    assert warning.startswith("has a second voice, which was left out of the model (")
    assert call_sample.speech_seconds > 0


def test_voice_sample_gives_no_warning_about_the_other_voice_in_its_recording(full):
    full.analyst.CreateSample(parent=SPEAKER_EN, voice=full.find_voice(1, "core-en").name)
    full.run_pending_jobs()
    voice_sample = full.viewer.ListSamples(parent=SPEAKER_EN).samples[-1]
    assert voice_sample.speech_seconds > 0
    assert not voice_sample.warnings
