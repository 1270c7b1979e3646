"""A case's projected group voiceprints, cached so that linking reads only the changed groups."""

from voxskim.speech.stages.link import GroupIndex


class GroupProjectionCache:
    """Not thread-safe: use it only under the case's lock."""

    def __init__(self) -> None:
        self.statistics_key = ""  # of the back end that projected the rows
        self.clear()

    def clear(self) -> None:
        self.version = 0
        self.index = GroupIndex()
