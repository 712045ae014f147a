"""How wattbench's objects are known on a cluster: the API group, labels, user and image."""

from importlib.metadata import version

GROUP = "wattbench.dev"
VERSION = "v1alpha1"
KIND = "BenchmarkRun"
PLURAL = "benchmarkruns"

RUN = f"{GROUP}/run"
MODEL = f"{GROUP}/model"
VARIANT = f"{GROUP}/variant"
RETRY = f"{GROUP}/retry"  # spec.retry when the Job was created
MADE_BY = f"{GROUP}/release"  # of a Job: the RELEASE that made it, and whose runner it has
ROLE = f"{GROUP}/role"  # a stage, or one of EXEMPT_ROLES
EXEMPT_ROLES = ("operator", "pull")  # nearly idle, so they may share a benchmark's node
TARGET = f"{GROUP}/target"  # an annotation of each pod: its plan.Target, as JSON

# Annotations that have a service mesh inject its proxy as a sidecar that ends with the pod.
NATIVE_SIDECARS = dict.fromkeys(
    (
        "sidecar.istio.io/nativeSidecar",
        "config.alpha.linkerd.io/proxy-enable-native-sidecar",
        "config.beta.linkerd.io/proxy-enable-native-sidecar",
    ),
    "true",
)

USER_ID = 65532  # also the group that owns what pods write
OPENSHIFT_API = "security.openshift.io/v1"  # a cluster that serves it assigns ids itself, and refuses ours
RELEASE = version("wattbench")
DEFAULT_IMAGE = f"wattbench:{RELEASE}"
