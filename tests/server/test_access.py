import mimetypes
import shutil
import socket
import ssl
import subprocess

import httpx2
import pytest
from websockets import InvalidStatus
from websockets.sync.client import connect

from sonoskill import Client, ServiceError
from sonoskill.errors import InputError
from sonoskill_server.settings import Settings
from support import run_test_server


@pytest.mark.parametrize("route", ["frames", "scores"])
@pytest.mark.parametrize("origin", ["http://other.example", "http://127.0.0.1:1", "null"])
def test_websocket_foreign_origin_is_rejected(server, route, origin):
    url = f"{server.url.replace('http', 'ws')}/v1/rooms/default/{route}"
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, origin=origin, proxy=None)


def test_http_foreign_origin_or_rebound_host_is_rejected(http, server):
    scan = "/v1/rooms/default/scan"
    assert http.post(scan, headers={"Origin": "http://other.example"}).status_code == 403
    assert http.get("/", headers={"Host": "other.example"}).status_code == 403
    assert http.post(scan, headers={"Origin": server.url}).status_code == 200


def test_host_name_is_accepted_only_if_allowed():
    with (
        run_test_server(allowed_hosts=["Scan.Ward"]) as server,
        httpx2.Client(base_url=server.url, trust_env=False) as http,
    ):
        names = ("scan.ward:8000", "other.ward", "scan.ward.example")
        codes = [http.get("/healthz", headers={"Host": name}).status_code for name in names]
    assert codes == [200, 403, 403]


def test_token_protects_every_scan_route():
    with run_test_server(token="long-enough") as server:
        with pytest.raises(InputError, match="token is missing"), Client(server.url).viewer():
            pass
        with Client(server.url, token="long-enough").viewer() as viewer:
            assert next(viewer).room == "default"
        with httpx2.Client(base_url=server.url, trust_env=False) as http:
            codes = [http.get(path).status_code for path in ("/", "/healthz", "/metrics?token=é")]
            assert [*codes, http.post("/v1/score").status_code] == [200, 200, 401, 401]


def test_settings_off_loopback_generate_token():
    assert Settings().token is None
    assert len(Settings(host="0.0.0.0").token) >= 32
    assert Settings(host="0.0.0.0", token="the-site's-own").token == "the-site's-own"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_one_pem_file_serves_https(tmp_path, monkeypatch):
    pem = tmp_path / "site.pem"
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=s -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*command.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    with run_test_server(tls=pem) as server:
        ssl_context = ssl.create_default_context(cafile=pem)
        assert server.url.startswith("https")
        assert httpx2.get(f"{server.url}/healthz", verify=ssl_context, trust_env=False).is_success
        with pytest.raises(ServiceError, match="CERTIFICATE_VERIFY_FAILED"):
            Client(server.url).status()
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert Client(server.url).status().room == "default"


def test_client_proxy_variables_are_ignored(server, monkeypatch):
    with socket.socket() as refusing_proxy:
        refusing_proxy.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{refusing_proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        client = Client(server.url)
        with client.viewer() as messages:
            assert next(messages).room == client.status().room == "default"


def test_overlay_script_with_wrong_registry_type_is_javascript():
    mimetypes.add_type("text/plain", ".js")
    with run_test_server() as server:
        response = httpx2.get(f"{server.url}/overlay/main.js", trust_env=False)
    assert response.headers["content-type"].startswith("text/javascript")


@pytest.mark.parametrize(
    ("path", "site", "mode", "expected_status"),
    [
        ("/v1/rooms/default/scan/attempts/0/chosen.jpg", "cross-site", "no-cors", 403),
        ("/v1/rooms/default/scan", "same-site", "no-cors", 403),
        ("/v1/rooms/default/scan", "cross-site", "navigate", 403),
        ("/overlay/main.js", "cross-site", "no-cors", 403),
        ("/v1/rooms/default/scan", "same-origin", "cors", 200),
        ("/v1/rooms/default/scan", "none", "navigate", 200),
        ("/", "cross-site", "navigate", 200),
    ],
)
def test_http_other_site_without_origin_may_only_open_page(http, path, site, mode, expected_status):
    headers = {"Sec-Fetch-Site": site, "Sec-Fetch-Mode": mode}
    assert http.get(path, headers=headers).status_code == expected_status
