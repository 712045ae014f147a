"""A real control plane on loopback: etcd, the API server, the Job controller and the scheduler, but no kubelet.

Tests play the kubelet's part by writing pods' status.
"""

import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import trustme
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

ROOT = Path(__file__).parents[2]
CRD = ROOT / "crds/benchmarkruns.wattbench.dev.yaml"
# Without the node lifecycle controller, nodes that have no kubelet stay Ready.
CONTROLLERS = (
    "job,garbagecollector,serviceaccount,resourcequota,persistentvolume-binder,pvc-protection,resourceclaim-controller"
)


def program(name):
    tools = Path(os.environ.get("WATTBENCH_CACHE", ROOT / ".cache")) / "tools/control-plane/bin"
    found = shutil.which(name, path=f"{tools}{os.pathsep}{os.environ['PATH']}")
    assert found, f"{name} is not installed; run scripts/test, which installs it"
    return found


def until(check, timeout=60, interval=0.05):
    """Waits for `check` to give something true, and returns that."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = check()
            if last:
                return last
        except (httpx.HTTPError, LookupError) as error:
            last = error
        assert time.monotonic() < deadline, f"still {last!r} after {timeout} s"
        time.sleep(interval)


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Plane:
    def __init__(self, folder):
        self.folder = folder
        self.processes = {}
        self.etcd_port, self.peer_port, self.port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.authority = authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        (folder / "accounts.key").write_bytes(key)
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.http = httpx.Client(
            base_url=self.url,
            verify=ssl.create_default_context(cafile=folder / "ca.pem"),
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=60,
            trust_env=False,
        )

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self._start()
            undo.pop_all()
        return self

    def __exit__(self, *_):
        self.http.close()
        for name in list(self.processes):
            self.kill(name)

    def _start(self):
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, self.peer_port))
        flags = [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}", f"--listen-peer-urls={peers}"]
        self.spawn("etcd", [program("etcd"), *flags, "--unsafe-no-fsync"])
        self.start_api_server()
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", yaml.safe_load(CRD.read_text()))
        until(lambda: self.get("/apis/wattbench.dev/v1alpha1/benchmarkruns"))
        common = [f"--kubeconfig={self.kubeconfig('admin', self.token)}", "--leader-elect=false", "--secure-port=0"]
        common += ["--kube-api-qps=500", "--kube-api-burst=1000"]
        flags = [f"--controllers={CONTROLLERS}", "--pvclaimbinder-sync-period=1s"]
        self.spawn("controllers", [program("kube-controller-manager"), *common, *flags])
        self.spawn("scheduler", [program("kube-scheduler"), *common])
        until(lambda: self.get("/api/v1/namespaces/default/serviceaccounts/default"))

    def start_api_server(self):
        flags = {
            "etcd-servers": f"http://127.0.0.1:{self.etcd_port}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": "server.pem",
            "tls-private-key-file": "server.pem",
            "client-ca-file": "ca.pem",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
            "disable-admission-plugins": "TaintNodesByCondition",
            "service-account-issuer": self.url,
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "service-cluster-ip-range": "10.96.0.0/24",
            "kubelet-preferred-address-types": "InternalIP",  # never look a made-up node's name up
        }
        self.spawn("api-server", [program("kube-apiserver"), *(f"--{flag}={value}" for flag, value in flags.items())])
        until(lambda: self.http.get("/readyz").is_success, timeout=180, interval=0.2)

    def spawn(self, name, command, **env):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def user(self, home):
        """The environment of someone who reaches it with kubectl."""
        return {"KUBECONFIG": str(self.kubeconfig("user", self.token)), "NO_PROXY": "127.0.0.1", "HOME": str(home)}

    def kubeconfig(self, name, token):
        cluster = {"server": self.url, "certificate-authority": str(self.folder / "ca.pem")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return str(path)

    def _call(self, method, path, **options):
        response = self.http.request(method, path, **options)
        if response.is_error:
            raise httpx.HTTPStatusError(response.text, request=response.request, response=response)
        return response.json()

    def get(self, path, **params):
        return self._call("GET", path, params=params)

    def create(self, path, body, **params):
        return self._call("POST", path, json=body, params={"fieldValidation": "Strict"} | params)

    def patch(self, path, body):
        return self._call("PATCH", path, json=body, headers={"Content-Type": "application/merge-patch+json"})

    def delete(self, path, **options):
        return self._call("DELETE", path, json=options)


class Operator:
    """`wattbench operator` as a process, logged in with the token of a service account that has only RULES."""

    RULES = (
        ("wattbench.dev", "benchmarkruns", "list watch delete"),
        ("wattbench.dev", "benchmarkruns/status", "patch"),
        ("batch", "jobs", "list watch create delete"),
        ("networking.k8s.io", "networkpolicies", "create"),
        ("", "pods", "list watch"),
        ("", "pods/log", "get"),
        ("", "events", "list create"),
        ("", "persistentvolumeclaims", "get"),
    )

    def __init__(self, plane, name, namespace=None):
        self.plane, self.name, self.namespace = plane, name, namespace
        rbac = "/apis/rbac.authorization.k8s.io/v1" + (f"/namespaces/{namespace}" if namespace else "")
        kind = "Role" if namespace else "ClusterRole"
        rules = [{"apiGroups": [g], "resources": [r], "verbs": verbs.split()} for g, r, verbs in self.RULES]
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
        named = {"metadata": {"name": name}}
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        plane.create(accounts, named)
        plane.create(f"{rbac}/{kind.lower()}s", named | {"rules": rules})
        plane.create(
            f"{rbac}/{kind.lower()}bindings", named | {"roleRef": {"kind": kind, "name": name}, "subjects": subjects}
        )
        token = plane.create(f"{accounts}/{name}/token", {"spec": {"expirationSeconds": 7200}})["status"]["token"]
        self.kubeconfig = plane.kubeconfig(name, token)

    def start(self, image="wattbench:test"):
        (self.port,) = free_ports(1)
        command = [sys.executable, "-m", "wattbench", "operator", f"--port={self.port}", f"--runner-image={image}"]
        command += [f"--namespace={self.namespace}"] if self.namespace else []
        self.plane.spawn(self.name, command, KUBECONFIG=self.kubeconfig, NO_PROXY="127.0.0.1")
        process = self.plane.processes[self.name]
        until(lambda: process.poll() is not None or self.fetch("/readyz").is_success)
        assert process.poll() is None, self.log
        return self

    def kill(self):
        self.plane.kill(self.name)

    @property
    def process(self):
        return psutil.Process(self.plane.processes[self.name].pid)

    @property
    def log(self):
        return (self.plane.folder / f"{self.name}.log").read_text()

    def fetch(self, path):
        return httpx.get(f"http://127.0.0.1:{self.port}{path}", trust_env=False, timeout=30)

    def total(self, metric, *without):
        """The sum of a metric over its labels, apart from series that hold one of the texts `without`."""
        lines = (line for line in self.fetch("/metrics").text.splitlines() if line.startswith(metric))
        return sum(float(line.split()[-1]) for line in lines if not any(text in line for text in without))

    def writes(self):
        return self.total("wattbench_api_requests_total", "GET")
