"""Typed requests on one case. Each module has the methods of one subject."""

from voxskim.client.case.disclosure import DisclosureMethods
from voxskim.client.case.lifecycle import LifecycleMethods
from voxskim.client.case.names import NameResolutionMethods
from voxskim.client.case.oversight import OversightMethods
from voxskim.client.case.recordings import RecordingMethods
from voxskim.client.case.review import ReviewMethods
from voxskim.client.case.transcripts import TranscriptMethods
from voxskim.client.case.unknowns import UnknownMethods


class CaseClient(
    DisclosureMethods,
    LifecycleMethods,
    NameResolutionMethods,  # includes SearchMethods and SpeakerMethods
    OversightMethods,
    RecordingMethods,
    ReviewMethods,
    TranscriptMethods,
    UnknownMethods,
):
    """A `Client` bound to one case. Construction sends no request.

    A parameter that ends in `_name` is a resource name, such as `cases/demo/speakers/3`, except
    `display_name` and `file_name`. A `list_` or `search_` method returns a lazy `Pager`.
    """
