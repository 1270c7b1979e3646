"""Settings of the telephony service."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, FilePath, IPvAnyNetwork, PositiveFloat, PositiveInt, SecretStr

from voxskim.errors import UsageError
from voxskim.infra.rpc.addresses import is_loopback, parse_host_port
from voxskim.infra.settings import DelimitedList, Settings

SoundName = Annotated[str, Field(pattern=r"^[\w./-]+$", max_length=256)]
"""A sound file on the Asterisk host, without its extension."""

_MIN_SECRET_LENGTH = 16


class TelephonySettings(Settings):
    # Catalog
    telephony_case: str | None = Field(default=None, pattern=r"^[^/]+$")
    telephony_token_file: FilePath | None = None
    telephony_purpose: str = "caller verification"

    # Access control
    telephony_listen: str = "127.0.0.1:4573"
    telephony_allow: DelimitedList[IPvAnyNetwork] = []  # noqa: RUF012
    telephony_secret: SecretStr | None = None

    # Audio
    telephony_spool: Path | None = None
    telephony_spool_on_asterisk: str | None = Field(default=None, pattern=r"^/[^\x00-\x1f]*$")
    telephony_audiosocket_port: int = Field(default=4574, ge=0, le=65535)
    telephony_audiosocket_advertise: str | None = Field(default=None, pattern=r"^[\w.:\[\]-]+:\d+$")

    # Dialog
    telephony_free_speech: bool = False
    telephony_language: str | None = Field(default=None, pattern=r"^[a-z]{2,3}([-_]\w+)?$")
    telephony_challenge_digits: int = Field(default=6, ge=4, le=8)
    telephony_challenge_prompt: SoundName | None = None
    telephony_prompt: SoundName = "vm-rec-name"
    telephony_retry_prompt: SoundName = "please-try-again"
    telephony_attempts: int = Field(default=3, ge=1, le=5)
    telephony_enroll_utterances: int = Field(default=3, ge=1, le=5)
    telephony_utterance_seconds: float = Field(default=10, ge=1, le=60)
    telephony_start_seconds: float = Field(default=5, ge=1, le=60)
    telephony_pause_seconds: PositiveInt = 2

    # Verification. The catalog's default applies where a value is None.
    telephony_false_acceptance_rate: float | None = Field(default=None, gt=0, lt=0.5)
    telephony_per_speaker: bool = False
    telephony_lockout_rejections: int | None = Field(default=None, ge=1, le=100)
    telephony_lockout_seconds: int | None = Field(default=None, ge=1, le=86_400)

    # Limits and timeouts
    telephony_max_calls: PositiveInt = 64
    telephony_reply_seconds: PositiveFloat = 5
    telephony_catalog_seconds: PositiveFloat = 30
    telephony_call_seconds: PositiveFloat = 180

    @property
    def case_name(self) -> str:
        return f"cases/{self.telephony_case}"

    @property
    def max_recording_seconds(self) -> float:
        """The longest time from a beep to the end of the utterance."""
        return (
            self.telephony_start_seconds
            + self.telephony_utterance_seconds
            + self.telephony_pause_seconds
        )

    def validate_consistency(self) -> None:
        """Raise `UsageError` for an unsafe or contradictory combination of settings."""
        parse_host_port(address := self.telephony_listen)
        if not self.telephony_case:
            raise UsageError("Name the case, or set VOXSKIM_TELEPHONY_CASE.")
        if not is_loopback(address) and not (self.telephony_allow and self.telephony_secret):
            raise UsageError(
                f"{address} is beyond loopback, and FastAGI has no authentication of its own."
                " Give --allow and set VOXSKIM_TELEPHONY_SECRET, or listen on 127.0.0.1."
            )
        if self.telephony_secret and len(self.telephony_secret) < _MIN_SECRET_LENGTH:
            raise UsageError(
                f"VOXSKIM_TELEPHONY_SECRET needs at least {_MIN_SECRET_LENGTH} characters."
            )
        if self.telephony_per_speaker and self.telephony_false_acceptance_rate:
            raise UsageError("Choose a false-acceptance rate or thresholds per speaker, not both.")
