"""The release of ci/full-values.yaml, running against the local stack with TLS and sign-in."""

import os
import secrets
from contextlib import closing

import pytest
import trustme
from tests.case_helpers import create_case
from tests.console.oidc_issuer import CLIENT_SECRET, FakeOidcIssuer
from tests.integration.helm.chart import NAMESPACE, render_chart
from tests.integration.helm.node import FakeNode
from tests.integration.stack.harness import StackHarness
from tests.integration.stack.secure_stack import create_secure_stack
from tools.stack.layout import SERVER_USERNAME, SERVICES

from voxskim import v1
from voxskim.client import connect


@pytest.fixture(scope="session")
def stack(request):
    with create_secure_stack(request.session, 7700) as stack:
        stack.start_components("kafka", "minio", "postgres")
        yield stack


@pytest.fixture(scope="session")
def issuer():
    with closing(FakeOidcIssuer()) as issuer:
        issuer.user, issuer.groups, issuer.token_lifetime_seconds = "admin", ["platform"], 3600
        yield issuer


@pytest.fixture(scope="session")
def node(stack, issuer):
    layout, ray_authority = stack.layout, trustme.CA()
    issuer.refresh_tokens["first"] = {"user": "admin", "nonce": ""}
    token = issuer.handle_token({"grant_type": "refresh_token", "refresh_token": "first"})[
        "access_token"
    ]
    secret_keys = "serviceKeys", "sessionKeys", "rayToken", "secret"
    database_url = stack.settings.get_required("database_url")
    existing_secrets = {
        "servers": {
            "ca.crt": (layout.directory / "ca.crt").read_text(),
            "uri": database_url.partition("?")[0],  # the chart sets the TLS options
            "accessKey": SERVER_USERNAME,
            **dict.fromkeys(["secretKey", "password"], layout.password),
        },
        "keys": {key: secrets.token_hex() for key in secret_keys}
        | {"clientSecret": CLIENT_SECRET, "token": token},
        "ray-ca": {
            "tls.crt": ray_authority.cert_pem.bytes().decode(),
            "tls.key": ray_authority.private_key_pem.bytes().decode(),
        },
    }
    server_addresses = {
        "kafka.example.org:9093": layout.get_address("kafka"),
        "s3.example.org": layout.get_address("minio"),
        "https://login.example.org": issuer.url,
    }
    models_directory = os.path.realpath(os.environ["VOXSKIM_MODELS"])
    node = FakeNode(
        stack,
        render_chart("full"),
        existing_secrets,
        {"models": models_directory},
        server_addresses,
    )
    node.run_pod("migrate")
    node.start_pods("ray", *SERVICES, "console")
    return node


@pytest.fixture(scope="session")
def client(stack, node):
    """An administrator's client, connected through the API's Service."""
    ca_path = stack.layout.write_private_file(
        "release-ca.crt", node.certificate_authority.cert_pem.bytes().decode()
    )
    address = node.addresses[f"voxskim-api.{NAMESPACE}.svc:443"]
    with connect(address, node.secrets["keys"]["token"], ca=ca_path) as client:
        yield client


@pytest.fixture(scope="session")
def harness(stack, client):
    with closing(StackHarness(stack, client)) as harness:
        yield harness


@pytest.fixture(scope="session")
def telephony(node, client):
    """The address of the telephony pod, which can start only after its case is created."""
    case = create_case(client, "lobby", "neural")
    grant = v1.Grant(principal="admin", roles=[v1.ROLE_SUPERVISOR, v1.ROLE_VERIFIER])
    client.cases.SetGrant(v1.SetGrantRequest(parent=case.name, grant=grant))
    node.start_pods("telephony")
    return node.addresses[f"voxskim-agi.{NAMESPACE}.svc:4573"]
