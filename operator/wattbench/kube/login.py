"""Finds the API server and the credentials for it: the pod's service account, or else the user's kubeconfig.

It follows https://kubernetes.io/docs/reference/config-api/kubeconfig.v1/. kopf's own reader runs no credential plugin,
which the managed clusters need, and ignores where a relative path starts.
"""

import asyncio
import json
import math
import os
import time
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import kopf
import yaml

from wattbench.api.errors import InputError
from wattbench.controller.jobs import Object

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_S = 60  # the kubelet rotates a token minutes before it expires
PLUGIN_TIMEOUT_S = 180  # it may wait for a person to log in with a browser
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class LoginError(InputError):
    def __init__(self, why: object) -> None:
        super().__init__(f"cannot log in to a cluster: {why}")


@dataclass(frozen=True, repr=False)
class Login:
    info: kopf.ConnectionInfo
    good_until: float  # by the wall clock
    context: str | None = None  # of the kubeconfig


async def log_in(context: str | None = None) -> Login:
    """A renewal names its context, so that `kubectl config use-context` cannot move a running operator."""
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
            return await _login(*_service_account())
        config = _kubeconfig()
        chosen = config["context"][context := context or config["current-context"]]
        login = await _login(config["cluster"][chosen["cluster"]], config["user"].get(chosen.get("user"), {}))
        return replace(login, context=context)
    except KeyError as error:
        raise LoginError(f"the configuration has no {error}. Set KUBECONFIG, or run in a pod.") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise LoginError(error) from None


def _service_account() -> tuple[Object, Object]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": SERVICE_ACCOUNT / "ca.crt"}
    return cluster, {"tokenFile": SERVICE_ACCOUNT / "token"}


def _kubeconfig() -> Object:
    """As in kubectl, the first file to set a name wins, and a missing file is passed over."""
    names = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    merged: Object = {"context": {}, "cluster": {}, "user": {}}
    for path in filter(Path.is_file, (Path(name).expanduser().absolute() for name in names)):
        with path.open("rb") as file:  # an error in a stream does not quote the line, which may be a secret
            config = yaml.safe_load(file) or {}
        if not isinstance(config, dict):
            raise LoginError(f"{path} is not a kubeconfig")
        if config.get("current-context"):
            merged.setdefault("current-context", config["current-context"])
        for kind in ("context", "cluster", "user"):
            for entry in config.get(f"{kind}s") or []:
                merged[kind].setdefault(entry["name"], _anchored(entry.get(kind) or {}, path.parent))
    return merged


def _anchored(entry: Object, folder: Path) -> Object:
    """Paths start at the file that holds them. Data in the file itself comes before a path."""
    paths = {key: folder / entry[key] if entry.get(key) and not entry.get(f"{key}-data") else None for key in _PATHS}
    if (plugin := entry.get("exec")) and os.sep in plugin["command"]:
        plugin["command"] = str(folder / plugin["command"])
    return entry | paths


async def _login(cluster: Object, user: Object) -> Login:
    given, good_until = dict[str, Any](), time.time() + REREAD_S
    if user.get("exec"):
        given = await _run_plugin(user["exec"])
        expiry = given.get("expirationTimestamp")
        good_until = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    elif user.get("tokenFile"):
        given = {"token": user["tokenFile"].read_text().strip()}
    elif provider := user.get("auth-provider"):
        given = {"token": provider["config"].get("id-token") or provider["config"]["access-token"]}
    if "clientCertificateData" in given:
        user = {"client-certificate-data": given["clientCertificateData"], "client-key-data": given["clientKeyData"]}
    info = kopf.ConnectionInfo(
        server=cluster["server"].rstrip("/"),
        ca_path=cluster.get("certificate-authority"),
        ca_data=cluster.get("certificate-authority-data") or None,
        insecure=cluster.get("insecure-skip-tls-verify"),
        proxy_url=cluster.get("proxy-url"),
        trust_env=True,
        token=given.get("token") or user.get("token"),
        username=user.get("username"),
        password=user.get("password"),
        certificate_path=user.get("client-certificate"),
        certificate_data=user.get("client-certificate-data"),
        private_key_path=user.get("client-key"),
        private_key_data=user.get("client-key-data"),
    )
    info.as_ssl_context()  # a certificate that cannot be read is a failure to log in
    return Login(info, good_until)


async def _run_plugin(plugin: Object) -> Object:
    """https://kubernetes.io/docs/reference/access-authn-authz/authentication/#client-go-credential-plugins"""
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": False}}
    own = {variable["name"]: variable["value"] for variable in plugin.get("env") or []}
    process = await asyncio.create_subprocess_exec(
        plugin["command"],
        *plugin.get("args") or [],
        env={**os.environ, **own, "KUBERNETES_EXEC_INFO": json.dumps(request)},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), PLUGIN_TIMEOUT_S)
    except TimeoutError:
        process.kill()
        await process.wait()
        raise LoginError(f"the credential plugin {plugin['command']} gave no answer in {PLUGIN_TIMEOUT_S} s") from None
    if process.returncode:
        raise LoginError(f"the credential plugin {plugin['command']} ended with status {process.returncode}")
    try:
        return dict(json.loads(output)["status"])
    except (ValueError, KeyError, TypeError):
        raise LoginError(f"the credential plugin {plugin['command']} printed no ExecCredential") from None
