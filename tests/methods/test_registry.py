"""Method specs, from the parser to the commands."""

import csv
import subprocess
import sys

import pytest
from tests.builders import ENROLLED_SPEAKERS
from tests.commands import run_cli

from voxskim.engines.registry import load_engine
from voxskim.errors import UsageError
from voxskim.methods.registry import METHOD_NAMES, normalize_method_spec
from voxskim.speech.arrays import pack_arrays


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("gmm:components=32,cms", "gmm"),
        (" gmm: no-cms, components = 8 ,clip", "gmm:clip,components=8,no-cms"),
        ("fusion", "fusion:embedding+gmm-ubm"),
        ("fusion:vq:codewords=16,clip+embedding", "fusion:embedding+vq:clip,codewords=16"),
        ("phonetic-broad:weights=0.5/2/0", "phonetic-broad:weights=0.5/2/0"),
    ],
)
def test_equivalent_specs_normalize_to_the_same_string(spec, expected):
    assert normalize_method_spec(spec) == expected == normalize_method_spec(expected)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gnm", "no method 'gnm'. The methods: embedding, gmm, "),
        ("gmm:components=7", r"components=4\|8\|16\|32\|64"),
        ("gmm:shared=1", "no option 'shared=1'"),
        ("gmm:cms,no-cms", "given twice"),
        ("embedding:clip", "has no options"),
        ("gmm+vq", r"write fusion:gmm\+vq"),
        ("fusion:gmm", "two or more different"),
        ("fusion:gmm+gmm:cms", "two or more different"),
        ("fusion:gmm+fusion:vq+knn", "cannot hold another"),
        ("fusion:gmm+", "no method ''"),
        *(
            (f"phonetic-broad:weights={text}", "no option")
            for text in ("1/2", "0/0/0", "1/nan/1", "")
        ),
    ],
)
def test_invalid_spec_is_rejected_with_valid_choices(spec, message):
    with pytest.raises(UsageError, match=message):
        normalize_method_spec(spec)


def test_listing_includes_every_method_and_option():
    methods_by_name = {method["name"]: method for method in run_cli("methods", "--json").json}
    assert tuple(methods_by_name) == METHOD_NAMES
    assert [name for name, method in methods_by_name.items() if method["default"]] == ["embedding"]
    assert methods_by_name["vq"]["options"]["codewords"]["choices"] == [16, 32, 64, 128]
    text = run_cli("methods").out
    for name, method in methods_by_name.items():
        assert all(word in text for word in (name, method["summary"], *method["options"]))


@pytest.mark.parametrize("spec", ["gmm-ubm:vad=energy", "fusion:embedding+vq:codewords=16+hmm"])
def test_score_command_accepts_method_spec(spec, sample):
    options = "--speakers", sample / "speakers", "--engine", "classic", "--jobs", 1
    rows = csv.DictReader(
        run_cli("score", sample / "probes", *options, "--method", spec).out.splitlines()
    )
    llrs = {(row["probe"], row["speaker"]): float(row["llr"]) for row in rows}
    assert [
        max(ENROLLED_SPEAKERS, key=lambda name: llrs[probe, name]) for probe in ENROLLED_SPEAKERS
    ] == ENROLLED_SPEAKERS


def test_stored_parameters_load_without_parameter_files(tmp_path, monkeypatch):
    spec = "fusion:embedding+knn"
    fitted_bytes = pack_arrays(load_engine("classic", spec).fitted_parameters)
    monkeypatch.setenv("VOXSKIM_METHODS", str(tmp_path))
    assert pack_arrays(load_engine("classic", spec, fitted_bytes).fitted_parameters) == fitted_bytes
    with pytest.raises(UsageError, match="is missing; `voxskim methods fit` makes it"):
        load_engine("classic", "vq", fitted_bytes)


def test_listing_methods_does_not_import_librosa():
    script = (
        "import sys; from voxskim.methods.listing import format_methods_text;"
        "format_methods_text(); print({'librosa', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_default_method_imports_no_slow_libraries():
    script = (
        "import sys; from voxskim.engines.registry import load_engine; load_engine('classic');"
        "print({'sklearn', 'scipy', 'librosa', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
