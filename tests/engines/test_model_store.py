import hashlib
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants

from voxskim.engines.model_store import SEGMENTATION_MODEL, fetch_model_files, locate_model
from voxskim.engines.registry import MODEL_FILES
from voxskim.errors import ModelsUnavailableError

MODEL = replace(SEGMENTATION_MODEL, sha256=hashlib.sha256(b"right").hexdigest(), size_bytes=5)


@dataclass
class FakeHub:
    """Serves `content`, or is unreachable if that is None."""

    content: bytes | None = None
    timeouts: list[tuple[int, int]] = field(default_factory=list)

    def download(self, repository, path, local_dir, **_):
        self.timeouts.append((constants.HF_HUB_ETAG_TIMEOUT, constants.HF_HUB_DOWNLOAD_TIMEOUT))
        if self.content is None:
            raise OSError("no route to host")
        (file := Path(local_dir, "model.onnx")).write_bytes(self.content)
        return str(file)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    hub = FakeHub()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.download)
    monkeypatch.setenv("VOXSKIM_MODELS", str(tmp_path / "none"))
    return hub


def test_model_is_located_by_digest_not_name(monkeypatch, tmp_path):
    (tmp_path / MODEL.name).write_bytes(b"wrong")
    (tmp_path / "anything").write_bytes(b"right")
    monkeypatch.setenv("VOXSKIM_MODELS", str(tmp_path))
    assert locate_model(MODEL) == tmp_path / "anything"


def test_missing_model_error_gives_both_remedies(hub):
    hub.content = b"right"  # must not be downloaded, because VOXSKIM_MODELS is set
    with pytest.raises(ModelsUnavailableError, match=r"models fetch.*--engine classic"):
        locate_model(MODEL)


def test_fetch_keeps_only_verified_file(hub, tmp_path):
    with pytest.raises(ModelsUnavailableError, match="no route to host"):
        fetch_model_files([MODEL], tmp_path)
    hub.content = b"wrong"
    with pytest.raises(ModelsUnavailableError, match="SHA-256"):
        fetch_model_files([MODEL], tmp_path)
    assert list(tmp_path.iterdir()) == []
    hub.content = b"right"
    assert [file.read_bytes() for file in fetch_model_files([MODEL], tmp_path)] == [b"right"]


@pytest.mark.parametrize(("configured", "expected"), [(1_500_000_000, 86_400), (10, 10)])
def test_hub_timeouts_are_capped_at_one_day(hub, monkeypatch, tmp_path, configured, expected):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", configured)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", configured)
    hub.content = b"right"
    fetch_model_files([MODEL], tmp_path)
    assert hub.timeouts == [(expected, expected)]


@pytest.mark.parametrize("model", MODEL_FILES, ids=lambda model: model.name)
def test_model_revision_is_commit_hash(model):
    assert re.fullmatch("[0-9a-f]{40}", model.revision)
