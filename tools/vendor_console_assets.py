"""Copy the console's JavaScript libraries, unmodified and with their licences, from npm.

To upgrade one, change its version here, run this, and then `make test-console`.
"""

import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

VENDOR_DIRECTORY = Path(__file__).parents[1] / "services/voxskim/console/static/vendor"
PACKAGES = {
    "idiomorph@0.8.0": ["LICENSE", "dist/idiomorph.min.js"],
    "wavesurfer.js@8.1.7": ["LICENSE", "dist/wavesurfer.esm.js", "dist/plugins/regions.esm.js"],
}


def vendor_package(package: str, files: list[str]) -> None:
    output_directory = VENDOR_DIRECTORY / package.partition("@")[0].removesuffix(".js")
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        subprocess.run(["npm", "pack", "--silent", package], cwd=temporary_directory, check=True)
        with tarfile.open(next(Path(temporary_directory).iterdir())) as archive:
            for file in files:
                (output_directory / Path(file).name).write_bytes(
                    archive.extractfile(f"package/{file}").read()
                )


if __name__ == "__main__":
    for item in PACKAGES.items():
        vendor_package(*item)
