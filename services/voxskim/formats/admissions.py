"""The wording of what admitted a recording, and of what a correction did to that."""

from datetime import tzinfo

from voxskim import v1
from voxskim.formats.messages import parse_resource_id


def format_admission(admission: v1.Admission, time_zone: tzinfo) -> str:
    """Return a phrase that claims only what is stored, which is less for older recordings."""
    if not admission.released:
        if not admission.authority_reference:
            return "not recorded"
        return f"order {admission.authority_reference}"
    if not admission.released_by:
        return "released by a supervisor from outside the authority; the audit trail has the entry"
    release_time = admission.time.ToDatetime(time_zone)
    return (
        f"released from a hold by {admission.released_by} on {release_time:%Y-%m-%d %H:%M %Z},"
        f" while order {admission.authority_reference} was in force"
    )


def describe_correction(before: v1.Recording, after: v1.Recording) -> str:
    sentences = [f"Updated recording {parse_resource_id(after.name)}."]
    if after.state == v1.Recording.STATE_HELD:
        is_new_hold = before.state != v1.Recording.STATE_HELD
        sentences += [f"It is {'now' if is_new_hold else 'still'} held.", after.reason]
    if after.privileged and not before.privileged:
        sentences.append("It now matches a privilege mark, so only supervisors see it.")
    return " ".join(sentences)
