"""The test cluster, as its administrator and as the tenant of a namespace. Tests run inside its namespaces."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
STATE = Path(os.environ.get("WATTBENCH_TEST_CLUSTER", "/nonexistent"))
NODES = ("node1", "node2")
DEVICES = {"nvidia.com/gpu": "8", "qualcomm.com/qaic": "8"}  # on each
HOST = "10.200.0.1"  # the tests' own address, on the cluster's private network
SYSTEM = "wattbench"  # the operator's namespace
IMAGE_VALUES = ("--set=image.repository=localhost/wattbench", "--set=image.tag=test", "--set=image.pullPolicy=Never")


def until(what, check, timeout_s=240, every_s=0.3):
    deadline = time.monotonic() + timeout_s
    while not (found := check()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(every_s)
    return found


class Client:
    def __init__(self, kubeconfig=None):
        self.env = {"KUBECONFIG": str(kubeconfig or STATE / "admin.kubeconfig")}

    def attempt(self, *command, given=None):
        text = given if isinstance(given, str | None) else json.dumps(given)
        return subprocess.run(
            list(map(str, command)), input=text, env=os.environ | self.env, capture_output=True, text=True
        )

    def run(self, *command, given=None):
        done = self.attempt(*command, given=given)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    def kubectl(self, *arguments, given=None):
        return self.run("kubectl", *arguments, given=given)

    def helm(self, *arguments, major=4):
        return self.run(STATE.parents[1] / f"tools/helm{major}/bin/helm", *arguments)

    def apply(self, *objects):
        self.kubectl("apply", "--filename=-", given={"apiVersion": "v1", "kind": "List", "items": objects})

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def find(self, *arguments):
        return self.get(*arguments)["items"]

    def may(self, *arguments):
        return self.attempt("kubectl", "auth", "can-i", *arguments).returncode == 0


admin = Client()


def resource(kind, name, version="v1", metadata=None, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name} | (metadata or {})} | fields


def offer_devices():
    patch = json.dumps({"status": {"capacity": DEVICES}})
    for node in NODES:
        admin.kubectl("patch", "node", node, "--subresource=status", f"--patch={patch}")
    until(
        "the nodes offer devices",
        lambda: all(DEVICES.items() <= node["status"]["allocatable"].items() for node in admin.find("nodes")),
    )


@contextlib.contextmanager
def api_server_down():
    os.kill(int((STATE / "apiserver.pid").read_text()), signal.SIGKILL)
    try:
        yield
    finally:
        admin.run(ROOT / "scripts/cluster/apiserver")


def make_namespace(name, level="restricted"):
    admin.apply(resource("Namespace", name, metadata={"labels": {"pod-security.kubernetes.io/enforce": level}}))
    until("it has a service account", lambda: admin.find("serviceaccounts", f"--namespace={name}"))


def idle_pod(**spec):
    """The spec of a pod that does nothing."""
    security = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {"name": "idle", "image": "localhost/pause:test", "securityContext": security}
    return {"containers": [container], "terminationGracePeriodSeconds": 1} | spec


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def operator_pods(namespace=SYSTEM):
    return admin.find("pods", f"--namespace={namespace}", "--selector=wattbench.dev/role=operator")


def refusals(log):
    """Those of the operator's own account. Its log also quotes refusals that a kubelet met, and soon got past."""
    return re.findall(r"forbidden: User \W+system:serviceaccount:.*", log)


def install_operator(*values):
    make_namespace(SYSTEM)
    chart = ("wattbench", ROOT / "helm/wattbench", f"--namespace={SYSTEM}")
    admin.helm("upgrade", "--install", *chart, *IMAGE_VALUES, "--set=allNamespaces=true", "--wait", *values)


def uninstall_operator():
    admin.helm("uninstall", "wattbench", f"--namespace={SYSTEM}", "--ignore-not-found")
    until("the operator has gone", lambda: not operator_pods())


class Tenant(Client):
    """Holds a built-in role in a namespace of their own, and nothing else."""

    def __init__(self, namespace, folder, role="edit"):
        self.namespace = namespace
        make_namespace(namespace)
        admin.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}", "-n", namespace)
        config = yaml.safe_load((STATE / "admin.kubeconfig").read_text())
        config["users"][0]["user"]["as"] = role
        config["contexts"][0]["context"]["namespace"] = namespace
        (kubeconfig := folder / f"{namespace}.kubeconfig").write_text(json.dumps(config))
        super().__init__(kubeconfig)

    def volume(self, claim, mode="ReadWriteMany", folder=None):
        """Provides a volume for a claim, and gives its folder."""
        name = f"{self.namespace}-{claim}"
        folder = folder or STATE / "volumes" / name
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
        spec = {
            "accessModes": [mode],
            "capacity": {"storage": "20Gi"},
            "hostPath": {"path": str(folder)},
            "claimRef": {"namespace": self.namespace, "name": claim},
        }
        admin.apply(resource("PersistentVolume", name, spec=spec))
        return folder

    def claim(self, name, mode="ReadWriteMany", folder=None):
        folder = self.volume(name, mode, folder)
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
        self.apply(resource("PersistentVolumeClaim", name, spec=spec))
        self.kubectl("wait", f"pvc/{name}", "--for=jsonpath={.status.phase}=Bound", "--timeout=120s")
        return folder
