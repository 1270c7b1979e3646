"""The registry's references are strings, so only these tests detect a stale one."""

import pkgutil
import subprocess
import sys

import pytest

from voxskim import v1
from voxskim.catalog.jobs.callbacks import JobCallbacks
from voxskim.errors import UsageError
from voxskim.infra.settings import Settings
from voxskim.v1 import workers_pb2
from voxskim.workers.registry import JOB_KINDS, WORKER_SERVICES, list_services_by_priority
from voxskim.workers.service_hooks import ServiceHooks, load_service_hooks


@pytest.mark.parametrize("kind", JOB_KINDS.values(), ids=JOB_KINDS)
def test_job_kind_references_resolve(kind):
    task_fields = {field.name for field in v1.Job.DESCRIPTOR.oneofs_by_name["task"].fields}
    assert kind.task_field in task_fields
    assert kind.service in WORKER_SERVICES
    assert callable(pkgutil.resolve_name(kind.handler))
    assert isinstance(pkgutil.resolve_name(kind.callbacks), JobCallbacks)


@pytest.mark.parametrize("service", WORKER_SERVICES.values(), ids=WORKER_SERVICES)
def test_worker_service_references_resolve(service):
    assert service.warm_up is None or callable(pkgutil.resolve_name(service.warm_up))
    assert isinstance(load_service_hooks(service.name), ServiceHooks)
    assert Settings().get_service_address(service.name)
    if service.rpc_handler:
        assert callable(pkgutil.resolve_name(service.rpc_handler))
        descriptor = workers_pb2.DESCRIPTOR.services_by_name[f"{service.name.title()}Service"]
        assert len(descriptor.methods) == 1


def test_features_service_rejects_unknown_engine():
    validate_settings = load_service_hooks("features").validate_settings
    validate_settings(Settings(engines="neural,classic"))
    with pytest.raises(UsageError, match="VOXSKIM_ENGINES: 'nueral'"):
        validate_settings(Settings(engines="nueral"))


def test_kinds_with_same_task_share_handler_and_service():
    routes = {(kind.task_field, kind.handler, kind.service) for kind in JOB_KINDS.values()}
    assert len(routes) == len({kind.task_field for kind in JOB_KINDS.values()})


def test_prerequisites_are_earlier_recording_stages():
    earlier_stages = set()
    for kind in JOB_KINDS.values():
        assert set(kind.prerequisites) <= earlier_stages
        if kind.is_recording_stage:
            earlier_stages.add(kind.name)


def test_later_stages_have_priority_and_optional_stages_come_last():
    expected = ["training", "scoring", "features", "ingest", "transcription"]
    assert list_services_by_priority() == expected


def test_registry_imports_no_heavy_module():
    script = "import sys, voxskim.workers.registry; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "grpc", "pydantic", "sqlalchemy"} & set(modules)
