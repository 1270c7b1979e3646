"""The FastAGI server."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from voxskim.client import Client
from voxskim.infra.observability.logs import bind_log_context
from voxskim.infra.observability.metrics import TELEPHONY_ACTIVE_CALLS
from voxskim.infra.rpc.addresses import parse_host_port
from voxskim.telephony.agi import AgiChannel
from voxskim.telephony.audiosocket import AudioSocketRecorder
from voxskim.telephony.dialog import CallDialog, Recorder
from voxskim.telephony.listener import TcpListener
from voxskim.telephony.settings import TelephonySettings
from voxskim.telephony.spool import SpoolRecorder
from voxskim.telephony.verifier import CallerVerifier


@asynccontextmanager
async def serve_calls(client: Client, settings: TelephonySettings) -> AsyncIterator[int]:
    """Serve calls and yield the bound port. On exit, active calls get `drain_seconds` to end."""
    settings.validate_consistency()
    spool_directory = settings.telephony_spool
    recorder: Recorder = (
        SpoolRecorder(spool_directory, settings)
        if spool_directory
        else AudioSocketRecorder(settings)
    )
    verifier = CallerVerifier(client, settings)
    call_slots = asyncio.Semaphore(settings.telephony_max_calls)

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        channel = AgiChannel(reader, writer, settings.telephony_reply_seconds)
        dialog = CallDialog(channel, recorder, verifier, settings)
        with bind_log_context(call=secrets.token_hex(4)):
            if call_slots.locked():
                await dialog.run(is_at_capacity=True)
                return
            async with call_slots:
                with TELEPHONY_ACTIVE_CALLS.track_inprogress():
                    await dialog.run(is_at_capacity=False)

    async with recorder.open_recorder():
        listener = TcpListener(settings, handle_connection)
        await listener.open(parse_host_port(settings.telephony_listen)[1])
        try:
            yield listener.port
        finally:
            await listener.close(settings.drain_seconds)
