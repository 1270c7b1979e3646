"""A case's `Adaptation`, in words."""

from voxskim import v1
from voxskim.formats.messages import format_enum_field


def describe_adaptation(adaptation: v1.Adaptation) -> str:
    """Say how well the case's people are told apart, and so how far to trust a proposed name."""
    if adaptation.needs_move:
        return (
            "Not adapted: this case's scores are calibrated for read English, so in another"
            " language or on other lines strangers may get a name."
            " 'voxskim case move' corrects them."
        )
    if not adaptation.separation:
        return "Not measured: the case has too few speakers and calls. Check every name."
    return (
        f"{format_enum_field(adaptation, 'separation').capitalize()}:"
        f" {adaptation.confused_pair_count:,} of {adaptation.pair_count:,} pairs of different"
        f" people score as one person, so about {adaptation.stranger_naming_rate:.0%} of strangers'"
        " voices may get a name."
    )
