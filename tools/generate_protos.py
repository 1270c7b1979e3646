"""Generate voxskim.v1 from proto/.

Usage: generate_protos.py OUTPUT_DIRECTORY, which receives voxskim/v1.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

PROTO_DIRECTORY = Path(__file__).parents[1] / "proto"


def compile_protos(*options: str) -> list[FileDescriptorProto]:
    """Run protoc with these options, and return the descriptors with their comments."""
    sources = sorted(
        str(path.relative_to(PROTO_DIRECTORY)) for path in PROTO_DIRECTORY.rglob("*.proto")
    )
    with tempfile.NamedTemporaryFile() as descriptors:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_source_info"]
        subprocess.run(
            [*protoc, f"-o{descriptors.name}", *options, *sources], cwd=PROTO_DIRECTORY, check=True
        )
        return list(FileDescriptorSet.FromString(descriptors.read()).file)


def render_package_init(files: list[FileDescriptorProto]) -> str:
    """Return an `__init__.py` that offers every message, enum and stub under one name."""
    lines = [
        '"""The API and the events. Generated from proto/ by `make proto`: do not edit."""',
        "",
    ]
    for file in files:
        module = Path(file.name).stem
        names = [item.name for item in (*file.message_type, *file.enum_type)]
        names += [value.name for enum in file.enum_type for value in enum.value]
        lines += [f"from .{module}_pb2 import {name} as {name}" for name in names]
        for service in file.service:
            stub, servicer = f"{service.name}Stub", f"{service.name}Servicer"
            for name in (stub, servicer, f"add_{servicer}_to_server"):
                lines.append(f"from .{module}_pb2_grpc import {name} as {name}")
    return "\n".join([*lines, ""])


def main(output_directory: Path) -> None:
    plugins = Path(sys.executable).parent
    files = compile_protos(
        *(f"--plugin={plugins / f'protoc-gen-{name}'}" for name in ("mypy", "mypy_grpc")),
        *(f"--{name}_out={output_directory}" for name in ("python", "grpc_python")),
        f"--mypy_out=quiet:{output_directory}",
        f"--mypy_grpc_out=quiet,only_sync:{output_directory}",
    )
    package = output_directory / "voxskim/v1"
    (package / "__init__.py").write_text(render_package_init(files))
    for file in files:
        if not file.service:
            for empty_module in package.glob(f"{Path(file.name).stem}_pb2_grpc.py*"):
                empty_module.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
