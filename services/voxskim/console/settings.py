"""The settings that only the console reads."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, SecretStr

from voxskim.infra.settings import DelimitedList, Settings


class ConsoleSettings(Settings):
    console_url: str | None = Field(default=None, pattern=r"^https?://[^/]+/?$")
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: DelimitedList[str] = Field(default=["openid", "profile", "email"])
    oidc_token: Literal["access", "id"] = "access"
    session_keys: DelimitedList[Annotated[SecretStr, Field(min_length=32)]] = Field(default=[])
    session_hours: PositiveFloat = 12
