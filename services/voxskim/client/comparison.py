"""The `CompareVoices` call, with the inputs and the result of `voxskim.compare`."""

from voxskim import v1
from voxskim.audio.discovery import normalize_filename
from voxskim.audio.sources import AudioInputs, find_single_files
from voxskim.client.files import build_clip
from voxskim.comparison.messages import parse_comparison_message
from voxskim.comparison.results import Comparison, assign_file_names


def request_comparison(
    stub: v1.ComparisonServiceStub,
    request: v1.CompareVoicesRequest,
    known: AudioInputs,
    questioned: AudioInputs,
) -> Comparison:
    """Add the clips to `request`, and send it. The files' names stay on this machine."""
    known_files, questioned_files = (
        [source.files[0] for source in find_single_files(inputs)] for inputs in (known, questioned)
    )
    request.known.extend(map(build_clip, known_files))
    request.questioned.extend(map(build_clip, questioned_files))
    names = [normalize_filename(str(file.path)) for file in known_files + questioned_files]
    return assign_file_names(
        parse_comparison_message(stub.CompareVoices(request).comparison), names
    )
