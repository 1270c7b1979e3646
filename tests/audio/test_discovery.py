import os

import pytest

from voxskim.audio.discovery import find_recordings, find_speaker_recordings
from voxskim.errors import UsageError


def create_files(directory, *names):
    paths = [directory / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return paths


def test_directory_search_is_recursive_and_skips_system_files(tmp_path):
    audio = create_files(tmp_path, "a.WAV", "day/1772442900.17", "day/night/b.gsm")
    create_files(
        tmp_path, ".DS_Store", "._a.WAV", "__MACOSX/a.wav", ".git/x", "Thumbs.db", "calls.CSV"
    )
    (tmp_path / "day/loop").symlink_to(tmp_path)
    assert find_recordings(tmp_path) == audio


def test_explicit_file_is_included_exactly_once(tmp_path):
    audio, text = create_files(tmp_path, "a.wav", "b.txt")
    assert find_recordings([text, tmp_path, str(audio)]) == [text, audio]


def test_empty_or_missing_source_raises_usage_error(tmp_path):
    with pytest.raises(UsageError, match="no recordings in"):
        find_recordings(tmp_path)
    with pytest.raises(UsageError, match=r"no file or folder .*gone"):
        find_recordings(tmp_path / "gone")
    with pytest.raises(UsageError, match="not a directory"):
        find_speaker_recordings(tmp_path / "gone")


def test_speaker_name_is_directory_name_or_file_stem(tmp_path):
    latin1 = os.fsdecode(b"caf\xe9/a.wav")
    files = create_files(tmp_path, "A. B/x/a.wav", "loose.mp3", "accente\u0301/a.wav", latin1)
    create_files(tmp_path, "empty/.DS_Store", "notes.txt", ".hidden/a.wav")
    assert find_speaker_recordings(tmp_path) == {
        "A. B": files[:1],
        "loose": files[1:2],
        "accenté": files[2:3],
        "caf\\xe9": files[3:],
        "empty": [],
    }


def test_directory_with_document_extension_is_searched(tmp_path):
    files = create_files(tmp_path, "J.Smith.MD/a.wav", "~old/~b.wav")
    create_files(tmp_path, "~$calls.tmp", "lost+found/#12")
    assert find_recordings(tmp_path) == files
    assert list(find_speaker_recordings(tmp_path)) == ["J.Smith.MD", "~old"]


def test_names_differing_in_case_or_whitespace_are_one_speaker(tmp_path):
    files = create_files(tmp_path, "Ann Lee/a.wav", "ann  lee/b.wav")
    assert find_speaker_recordings(tmp_path) == {"Ann Lee": files}
