import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def four_speakers(tmp_path_factory):
    """The two speakers of `deliveries/` and two others, which enroll much faster than all 30."""
    directory = tmp_path_factory.mktemp("speakers")
    for name in "ls1255", "ls1650", "ls1993", "ls4572":
        (directory / name).symlink_to(
            Path(os.environ["VOXSKIM_SHARED"], "speech/case/speakers", name)
        )
    return directory
