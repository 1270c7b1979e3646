"""Regions, credentials and encryption, on a mock transport that makes no connection."""

import io
from urllib.parse import parse_qs, urlsplit

import pytest
import urllib3

from voxskim.errors import UsageError
from voxskim.infra.settings import load_settings
from voxskim.infra.storage.s3 import S3Store

ENDPOINT = "https://s3.eu-central-1.amazonaws.com"
ROLE_ARN = "arn:aws:iam::123456789012:role/voxskim"
STS_RESPONSE = """<Response xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>temporary</AccessKeyId>
<SecretAccessKey>secret</SecretAccessKey><SessionToken>session-for-{token}</SessionToken>
<Expiration>{year}-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult>
</Response>"""


class MockTransport:
    def __init__(self):
        self.s3_requests, self.sts_urls, self.sts_status, self.expiry_year = [], [], 200, 2999

    def urlopen(self, method, url, body=None, headers=None, **_):
        status, content = (404 if method == "HEAD" else 200), ""
        if tokens := parse_qs(urlsplit(url).query).get("WebIdentityToken"):
            self.sts_urls.append(urlsplit(url))
            status = self.sts_status
            content = STS_RESPONSE.format(token=tokens[0], year=self.expiry_year)
        else:
            self.s3_requests.append((urlsplit(url), urllib3.HTTPHeaderDict(headers), body))
        return urllib3.HTTPResponse(io.BytesIO(content.encode()), {"ETag": "1"}, status)


@pytest.fixture(autouse=True)
def transport(monkeypatch):
    transport = MockTransport()
    monkeypatch.setattr(urllib3.PoolManager, "urlopen", transport.urlopen)
    return transport


@pytest.fixture
def web_identity(tmp_path):
    (token_path := tmp_path / "token").write_text("first\n")
    return {
        "s3_access_key": None,
        "s3_web_identity_token_file": token_path,
        "s3_role_arn": ROLE_ARN,
    }


def create_store(**overrides):
    defaults = {"s3_endpoint": ENDPOINT, "s3_access_key": "key", "s3_secret_key": "secret"}
    return S3Store(load_settings(**defaults | overrides))


@pytest.mark.parametrize(
    ("host", "configured_region", "expected_host", "expected_region"),
    [
        ("s3.eu-central-1.amazonaws.com", None, None, "eu-central-1"),
        ("s3.eu-central-1.amazonaws.com", "eu-central-1", None, "eu-central-1"),
        ("S3.EU-WEST-2.amazonaws.com:443", None, "s3.eu-west-2.amazonaws.com", "eu-west-2"),
        ("s3-eu-west-1.amazonaws.com", None, "s3.eu-west-1.amazonaws.com", "eu-west-1"),
        ("s3.dualstack.ap-south-1.amazonaws.com", None, None, "ap-south-1"),
        ("s3-fips.us-gov-west-1.amazonaws.com", None, None, "us-gov-west-1"),
        ("s3.cn-north-1.amazonaws.com.cn", None, None, "cn-north-1"),
        ("bucket.vpce-1a-2b.s3.eu-west-3.vpce.amazonaws.com", None, None, "eu-west-3"),
        ("s3.amazonaws.com", "eu-north-1", "s3.eu-north-1.amazonaws.com", "eu-north-1"),
        ("store.invalid", None, None, "us-east-1"),
        ("store.invalid", "garage", None, "garage"),
    ],
)
def test_bucket_and_objects_stay_in_the_endpoint_region(
    transport, host, configured_region, expected_host, expected_region
):
    store = create_store(s3_endpoint=f"https://{host}", s3_region=configured_region)
    store.create_bucket()
    store.put("cases/a", b"audio")
    assert len(transport.s3_requests) == 3
    for url, headers, _ in transport.s3_requests:
        assert url.hostname.removeprefix("voxskim.") == (expected_host or host)
        assert f"/{expected_region}/s3/aws4_request" in headers["Authorization"]
    creation_body = transport.s3_requests[1][2] or b"us-east-1"
    assert expected_region.encode() in creation_body


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"s3_region": "us-east-1"}, "region eu-central-1, but VOXSKIM_S3_REGION is us-east-1"),
        ({"s3_endpoint": "http://store.invalid:9000"}, "beyond loopback and has no TLS"),
        ({"s3_endpoint": "https://voxskim.s3.eu-west-1.amazonaws.com"}, "invalid Amazon AWS host"),
        ({"s3_encryption": "aws:kms"}, "VOXSKIM_S3_KMS_KEY_ID"),
        ({"s3_kms_key_id": "key"}, "VOXSKIM_S3_ENCRYPTION=aws:kms"),
        ({"s3_role_arn": ROLE_ARN}, "needs VOXSKIM_S3_WEB_IDENTITY_TOKEN_FILE"),
        ({"s3_web_identity_token_file": __file__}, "not both"),
        ({"s3_access_key": None}, "VOXSKIM_S3_ACCESS_KEY is not set"),
    ],
)
def test_inconsistent_settings_are_rejected(overrides, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        create_store(**overrides)


def test_plaintext_is_allowed_on_loopback_or_by_setting(transport):
    create_store(s3_endpoint="http://127.0.0.1:1").put("a", b"")
    create_store(s3_endpoint="http://store.invalid", s3_allow_plaintext=True).put("a", b"")
    assert [url.scheme for url, *_ in transport.s3_requests] == ["http", "http"]


def test_session_token_and_kms_key_are_sent(transport):
    store = create_store(s3_session_token="session", s3_encryption="aws:kms", s3_kms_key_id="k")
    store.put("cases/a", b"audio")
    ((_, headers, _),) = transport.s3_requests
    assert headers["X-Amz-Security-Token"] == "session"
    assert headers["X-Amz-Server-Side-Encryption"] == "aws:kms"
    assert headers["X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"] == "k"


def test_web_identity_is_exchanged_again_only_after_expiry(transport, web_identity):
    store, transport.expiry_year = create_store(**web_identity), 2000
    store.put("a", b"")
    web_identity["s3_web_identity_token_file"].write_text("rotated")
    transport.expiry_year = 2999
    store.put("b", b"")
    store.put("c", b"")
    session_tokens = [headers["X-Amz-Security-Token"] for _, headers, _ in transport.s3_requests]
    assert session_tokens == ["session-for-first", "session-for-rotated", "session-for-rotated"]
    assert [url.hostname for url in transport.sts_urls] == ["sts.eu-central-1.amazonaws.com"] * 2
    assert parse_qs(transport.sts_urls[0].query)["RoleArn"] == [ROLE_ARN]


def test_sts_refusal_is_an_outage_and_omits_the_token(transport, web_identity):
    transport.sts_status = 403
    with pytest.raises(ConnectionError, match="HTTP status code 403") as raised:
        create_store(s3_endpoint="https://store.invalid", **web_identity).put("a", b"")
    assert "first" not in str(raised.value)
    assert transport.sts_urls[0].hostname == "store.invalid"
    with pytest.raises(UsageError, match="VOXSKIM_S3_STS_ENDPOINT"):
        create_store(s3_sts_endpoint="http://sts.invalid", **web_identity)
