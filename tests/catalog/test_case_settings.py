"""The settings of a case that change how its content is read."""

from tests.catalog.harness import CASE_NAME, expect_rpc_error, make_authority

from voxskim.catalog.db.tables import setups


def test_region_set_later_applies_to_stored_numbers_and_then_is_fixed(harness_factory):
    harness = harness_factory.create_harness()
    harness.create_case(phone_region="", authority=make_authority(lines=["020 7946 0100"]))
    name = harness.upload_recording("a.wav", content=b"x", callee="020 7946 0100").recording
    with expect_rpc_error("INVALID_ARGUMENT"):
        harness.update_case(phone_region="XX")
    case = harness.update_case(phone_region="gb")
    assert (case.phone_region, case.authority.lines) == ("GB", ["+442079460100"])
    assert harness.viewer.GetRecording(name=name).metadata.callee == "+442079460100"
    with expect_rpc_error("FAILED_PRECONDITION REGION_IN_USE"):
        harness.update_case(phone_region="US")


def test_case_with_older_parameters_says_that_scores_are_outdated(empty):
    with empty.database.begin_write() as connection:
        connection.execute(setups.update().values(is_adaptive=False))
    assert empty.viewer.GetCase(name=CASE_NAME).scores_outdated
    case = empty.supervisor.MoveCase(name=CASE_NAME, engine="classic")
    assert (
        case.scores_outdated
        != empty.catalog.resources.get_engine(
            "classic", case.setup.method, empty.get_fitted_parameters_key(case), ""
        ).is_adaptive
    )
