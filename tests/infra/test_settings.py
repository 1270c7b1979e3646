import re
from pathlib import Path

import pytest
from tests.commands import run_cli

from voxskim.errors import UsageError
from voxskim.infra.settings import Settings, get_env_var_name, load_settings
from voxskim.workers.training.fanout import build_remote_ray_environment

KEY = "k" * 32


def test_secrets_load_from_files_and_variables_take_precedence(tmp_path, monkeypatch):
    (tmp_path / "VOXSKIM_S3_SECRET_KEY").write_text("from a file\n")
    (tmp_path / "VOXSKIM_KAFKA_PASSWORD").write_text("overridden")
    (tmp_path / "VOXSKIM_SERVICE_KEYS").write_text(f"{KEY}\n{KEY}2\n")
    monkeypatch.setenv("VOXSKIM_SECRETS_DIR", str(tmp_path))
    monkeypatch.setenv("VOXSKIM_KAFKA_PASSWORD", "from a variable")
    monkeypatch.setenv("VOXSKIM_KAFKA_BROKERS", "one:9092, two:9092")
    settings = load_settings()
    assert settings.get_required("s3_secret_key") == "from a file"
    assert settings.get_required("kafka_password") == "from a variable"
    assert settings.kafka_brokers == ["one:9092", "two:9092"]
    assert len(settings.service_keys) == 2
    assert "from a" not in repr(settings)


def test_invalid_setting_error_omits_value(monkeypatch):
    monkeypatch.setenv("VOXSKIM_SERVICE_KEYS", "hunter2")
    error = run_cli("serve", "scoring", expected_status=2).err
    assert "VOXSKIM_SERVICE_KEYS" in error
    assert "hunter2" not in error


def test_docs_list_exactly_the_settings():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    documented_names = {
        f"VOXSKIM_{name}" for name in re.findall(r"^\| `(\w+)`", page, re.MULTILINE)
    }
    non_field_names = {"VOXSKIM_MODELS", "VOXSKIM_PRECISION", "VOXSKIM_SECRETS_DIR"}
    assert documented_names == set(map(get_env_var_name, Settings.model_fields)) | non_field_names


def test_service_beyond_loopback_requires_tls(monkeypatch):
    monkeypatch.setenv("VOXSKIM_LISTEN", "0.0.0.0:0")
    for service in "catalog", "features":
        assert "needs TLS" in run_cli("serve", service, expected_status=2).err


def test_remote_ray_requires_token_and_tls():
    with pytest.raises(UsageError, match="VOXSKIM_RAY_TOKEN"):
        build_remote_ray_environment(load_settings(ray_address="ray://127.0.0.1:1"))
    with pytest.raises(UsageError, match="VOXSKIM_RAY_CA"):
        build_remote_ray_environment(
            load_settings(ray_address="ray://ray.invalid:1", ray_token=KEY)
        )


def test_doctor_checks_data_directory_and_reports_misspelled_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXSKIM_HOME", str(tmp_path))
    monkeypatch.setenv("VOXSKIM_ENGINES", "classic")
    assert run_cli("doctor").out.count("ok ") == 3
    monkeypatch.setenv("VOXSKIM_KAFKA_BROKER", "x")
    assert "Did you mean VOXSKIM_KAFKA_BROKERS?" in run_cli("doctor", expected_status=1).out
