"""Each way to log in, against a real API server."""

import asyncio
import base64
import contextlib
import json
import select
import socket
import socketserver
import threading

import pytest

from wattbench.api.errors import InputError
from wattbench.kube import login
from wattbench.kube.client import CALL_ERRORS, ApiError, Client

PLUGIN = """#!/bin/sh
echo "$1 $REGION $KUBERNETES_EXEC_INFO" >>"$(dirname "$0")/calls"
cat "$(dirname "$0")/credential"
"""
PLUGIN_API = "client.authentication.k8s.io/v1"


def encoded(blob):
    return base64.b64encode(blob.bytes()).decode()


@pytest.fixture
def kubeconfig(plane, tmp_path, monkeypatch):
    def write(user, **cluster):
        cluster = {"server": plane.url, "certificate-authority-data": encoded(plane.authority.cert_pem)} | cluster
        config = {
            "current-context": "here",
            "contexts": [{"name": "here", "context": {"cluster": "one", "user": "me"}}],
            "clusters": [{"name": "one", "cluster": cluster}],
            "users": [{"name": "me", "user": user}],
        }
        (path := tmp_path / "config").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(path))
        return path

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return write


@pytest.fixture
def plugin(kubeconfig, tmp_path):
    """Sets what the plugin prints."""
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o700)
    env = [{"name": "REGION", "value": "north"}]
    kubeconfig({"exec": {"apiVersion": PLUGIN_API, "command": "./plugin", "args": ["get-token"], "env": env}})
    return lambda **status: (tmp_path / "credential").write_text(json.dumps({"status": status}))


def who(after_login=lambda: None):
    """The name by which the API server knows us, at the second of two calls."""

    async def ask():
        client = await Client.connect()
        try:
            after_login()
            for _ in range(2):
                review = await client.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
            return review["status"]["userInfo"]["username"]
        finally:
            await client.close()

    return asyncio.run(ask())


def account_token(plane):
    return plane.create("/api/v1/namespaces/default/serviceaccounts/default/token", {"spec": {}})["status"]["token"]


def test_the_first_file_to_set_a_name_wins_and_paths_start_at_it(plane, kubeconfig, tmp_path, monkeypatch):
    (first := tmp_path / "first").mkdir()
    (first / "token").write_text(plane.token + "\n")
    (first / "config").write_text("clusters: null\nusers: [{name: me, user: {tokenFile: token}}]")
    second = kubeconfig({"token": "wrong"}, **{"certificate-authority": "overruled.pem"})
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/missing:{first}/config::{second}")
    assert who() == "admin"


@pytest.mark.parametrize("source", ["files", "data", "plugin"])
def test_a_client_certificate_logs_in(plane, kubeconfig, plugin, tmp_path, source):
    issued = plane.authority.issue_cert("holder.test", common_name="holder")
    certificate, key = issued.cert_chain_pems[0], issued.private_key_pem
    if source == "files":
        certificate.write_to_path(tmp_path / "me.crt")
        key.write_to_path(tmp_path / "me.key")
        kubeconfig({"client-certificate": "me.crt", "client-key": "me.key"})
    elif source == "data":
        kubeconfig({"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)})
    else:
        plugin(clientCertificateData=certificate.bytes().decode(), clientKeyData=key.bytes().decode())
    assert who() == "holder"


@pytest.mark.parametrize("why", ["refused", "expired"])
def test_a_plugin_runs_again_only_when_its_token_is_of_no_use(plane, plugin, tmp_path, why):
    if why == "refused":
        plugin(token="revoked")
    else:
        plugin(token=account_token(plane), expirationTimestamp="2020-01-01T00:00:00Z")
    assert who(lambda: plugin(token=plane.token)) == "admin"
    request = json.dumps({"apiVersion": PLUGIN_API, "kind": "ExecCredential", "spec": {"interactive": False}})
    assert (tmp_path / "calls").read_text() == f"get-token north {request}\n" * 2


def test_a_pod_rereads_its_rotated_token(plane, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    monkeypatch.setattr(login, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(login, "REREAD_S", 0)
    plane.authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_text(account_token(plane))
    assert who() == "system:serviceaccount:default:default"
    assert who(lambda: (tmp_path / "token").write_text(plane.token)) == "admin"


def test_calls_go_through_the_clusters_proxy(plane, kubeconfig):
    asked = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            asked.append(self.request.recv(4096).split()[:2])
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", plane.port)) as server:
                other = {server: self.request, self.request: server}
                with contextlib.suppress(ConnectionError):
                    while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                        other[ready].sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        kubeconfig({"token": plane.token}, **{"proxy-url": f"http://127.0.0.1:{proxy.server_address[1]}"})
        assert who() == "admin"
    assert asked == [[b"CONNECT", f"127.0.0.1:{plane.port}".encode()]]


def test_a_token_that_stays_refused_is_an_error(kubeconfig):
    kubeconfig({"token": "wrong"})
    with pytest.raises(ApiError, match="401"):
        who()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no 'current-context'. Set KUBECONFIG"),
        ("current-context: gone", "has no 'gone'"),
        ("hunter2", "is not a kubeconfig"),
        ("users: [{name: me, user: {token: hunter2", "line 1"),
    ],
)
def test_a_bad_kubeconfig_is_named_and_not_quoted(kubeconfig, text, message):
    kubeconfig({}).write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        who()
    assert "hunter2" not in str(raised.value)


def test_a_plugin_that_fails_is_named(plugin):
    with pytest.raises(InputError, match="plugin ended with status 1"):
        who()


def test_a_plugin_that_hangs_is_ended(plugin, tmp_path, monkeypatch):
    (tmp_path / "plugin").write_text("#!/bin/sh\nexec sleep 60\n")
    monkeypatch.setattr(login, "PLUGIN_TIMEOUT_S", 0.1)
    with pytest.raises(InputError, match="plugin gave no answer"):
        who()


def test_a_renewal_stays_in_its_context(plane, kubeconfig, monkeypatch):
    path = kubeconfig({"token": plane.token})
    monkeypatch.setattr(login, "REREAD_S", 0)
    switched = json.loads(path.read_text()) | {"current-context": "elsewhere"}
    assert who(lambda: path.write_text(json.dumps(switched))) == "admin"


def test_an_error_does_not_hold_the_token(kubeconfig):
    class Garbage(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(4096)
            self.request.sendall(b"not HTTP\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Garbage) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        kubeconfig({"token": "hunter2"}, server=f"http://127.0.0.1:{server.server_address[1]}")
        with pytest.raises(CALL_ERRORS, match="ClientResponseError") as raised:
            who()
    assert "hunter2" not in repr(raised.value)
