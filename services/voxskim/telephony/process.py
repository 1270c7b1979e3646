"""The service's entry points: validate the case, serve calls, and drain on SIGTERM."""

import asyncio
import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from voxskim import v1
from voxskim.client import Client, read_clip
from voxskim.client.errors import UnavailableError
from voxskim.infra.observability.logs import configure_json_logging
from voxskim.infra.observability.probes import HealthChecks, ProbeServer
from voxskim.infra.rpc.channels import check_peer, create_channel
from voxskim.sample import SAMPLE
from voxskim.telephony.server import serve_calls
from voxskim.telephony.settings import TelephonySettings

_WARM_UP_IDENTITY = "unknown-0"  # no speaker can have this name
_WARM_UP_TIMEOUT_SECONDS = 300  # the first use of an engine may download its models
_logger = logging.getLogger(__name__)


def run_remote_service(settings: TelephonySettings) -> None:
    token_file = settings.telephony_token_file
    token = (
        (lambda: token_file.read_text("utf-8-sig").strip())
        if token_file
        else settings.get_required("token").strip()
    )
    with create_channel(settings.get_required("server"), ca=settings.tls_ca) as channel:
        client = Client(channel, token, purpose=settings.telephony_purpose)
        run_service(client, settings, readiness_checks={"catalog": partial(check_peer, channel)})


def run_service(
    client: Client,
    settings: TelephonySettings,
    worker_count: int = 1,
    readiness_checks: HealthChecks | None = None,
) -> None:
    configure_json_logging("telephony", settings.log_level)
    probes = ProbeServer(settings.probes, readiness_checks or {}) if settings.probes else None
    _warm_up_engine(client, settings, worker_count)
    asyncio.run(_serve_until_signal(client, settings, probes))


def _warm_up_engine(client: Client, settings: TelephonySettings, worker_count: int) -> None:
    """Send `worker_count` requests that cannot succeed, so that no caller waits for engine loading.

    An invalid case, token or role, or a missing model, raises here and stops the service.
    """
    clip = read_clip(SAMPLE / "probes" / "core-en.wav")
    stub, case_name = client.verification, settings.case_name

    def submit_claim(_: int) -> None:
        request = v1.VerifyCallerRequest(parent=case_name, identity=_WARM_UP_IDENTITY, clip=clip)
        if settings.telephony_free_speech:
            request.free_speech = True
        else:
            request.challenge_id = stub.CreateChallenge(
                v1.CreateChallengeRequest(
                    parent=case_name,
                    identity=_WARM_UP_IDENTITY,
                    language=settings.telephony_language or "",
                ),
                timeout=_WARM_UP_TIMEOUT_SECONDS,
            ).id
        stub.VerifyCaller(request, timeout=_WARM_UP_TIMEOUT_SECONDS)

    try:
        with ThreadPoolExecutor(worker_count) as executor:
            list(executor.map(submit_claim, range(worker_count)))
    except UnavailableError as error:
        _logger.warning("calls will fail until the catalog is available: %s", error)


async def _serve_until_signal(
    client: Client, settings: TelephonySettings, probes: ProbeServer | None
) -> None:
    stop_event = asyncio.Event()
    for signal_number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
    async with serve_calls(client, settings) as port:
        if probes:
            probes.mark_started()
        _logger.info("listening on %s:%d", settings.telephony_listen.rpartition(":")[0], port)
        await stop_event.wait()
        _logger.info("draining")
        if probes:
            probes.start_draining()
    _logger.info("stopped")
