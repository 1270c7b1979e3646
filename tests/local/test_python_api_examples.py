import inspect
import re
from functools import partial
from pathlib import Path

import voxskim

MANUAL = (Path(__file__).parents[2] / "docs/python-api.md").read_text()


def test_manual_names_every_public_object():
    named_by_attributes = {"Failure", "Speaker"}
    for name in set(voxskim.__all__) - named_by_attributes:
        assert getattr(voxskim, name) and f"`{name}" in MANUAL, name
    assert set(voxskim.local.batch.EngineOptions.__annotations__) == {
        name
        for name, parameter in inspect.signature(voxskim.Skimmer).parameters.items()
        if parameter.kind == parameter.KEYWORD_ONLY and f"| `{name}` |" in MANUAL
    }


def test_examples_run_in_order(monkeypatch):
    for name in ("skim", "Skimmer", "transcribe", "compare"):  # the cheaper engine, on one core
        monkeypatch.setattr(
            voxskim, name, partial(getattr(voxskim, name), engine="classic", jobs=1)
        )
    variables = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), variables)
    assert variables["result"].recordings[0].voices
    assert list(variables["annotations"]) == ["from-array", "from-bytes"]
    assert set(variables["turns"]["recording"]) == {"from-array", "from-bytes"}
    assert "busy message" in " ".join(variables["transcribed"].to_dataframe()["text"]).lower()
    assert variables["comparison"].llr > 0 and "Voice comparison" in variables["report"]
