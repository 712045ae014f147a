"""The contract between a Job and the runner inside it.

The pod runs `RUNTIME/bin/python -I -m wattbench.runner STAGE`, where STAGE is `prepare` or `measure`. What the runner
says back is untrusted and for display; Job and pod state drive decisions.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, ValidationError

from wattbench.api.model import Model
from wattbench.api.sources import KeyRef
from wattbench.api.status import MAX_FLAGS, Message, Reason

Stage = Literal["prepare", "measure"]

INJECTOR = "copy-runner"  # the init container that brings the runtime
RUNTIME = PurePosixPath("/opt/wattbench")
TARGET_FILE = PurePosixPath("/wattbench/target/target.json")  # a plan.Target, through the downward API
RESULTS_MOUNT = PurePosixPath("/wattbench/results")  # the root of the results claim
CACHE_MOUNT = PurePosixPath("/wattbench/cache")
FILES_MOUNT = PurePosixPath("/wattbench/files")
TERMINATION_LOG = PurePosixPath("/dev/termination-log")

API_KEY_ENV = "WATTBENCH_API_KEY"
HUB_TOKEN_ENV = "HF_TOKEN"
NODE_ENV = "WATTBENCH_NODE"
RUN_ID_ENV = "WATTBENCH_RUN_ID"  # changes when a run, or a rendered Job, is deleted and created again
# Only the pods of a target with several nodes have these.
INDEX_ENV = "JOB_COMPLETION_INDEX"  # Kubernetes sets it; pod 0 leads
ADDRESS_ENV = "WATTBENCH_ADDRESS"  # the pod's own
JOB_ID_ENV = "WATTBENCH_JOB_ID"
GATHER_ENV = "WATTBENCH_GATHER_SECONDS"

EXIT_RETRY = 1
EXIT_PERMANENT = 2
EXIT_NODES_MISSING = 3  # ends the whole Job, so that it holds no node

PROGRESS_PREFIX = "wattbench-progress "

Phase = Literal["Checking", "Downloading", "Compiling", "Starting", "WarmingUp", "Measuring", "Waiting", "Done"]


def mounted_file(ref: KeyRef) -> PurePosixPath:
    return FILES_MOUNT / ref.name / ref.key


class Peak(Model):
    """A target's valid cell with the highest throughput so far."""

    model_config = ConfigDict(extra="ignore")
    RATES: ClassVar = {"tokens": "output_tokens_per_s", "items": "items_per_s", "requests": "requests_per_s"}
    COLUMNS: ClassVar = [*RATES.values(), "power_mean_w"]

    noun: Reason
    per_s: float
    watts: float | None = None

    @classmethod
    def of(cls, cells: Iterable[Mapping[str, Any]]) -> Self | None:
        valid = [cell for cell in cells if cell["valid"]]
        for noun, rate in cls.RATES.items():
            if (top := max(valid, key=lambda cell: cell[rate] or 0, default=None)) and top[rate]:
                return cls(noun=noun, perS=top[rate], watts=top["power_mean_w"])
        return None


class Progress(Model):
    """A whole snapshot: logged after PROGRESS_PREFIX on each change, and at least every ten seconds."""

    model_config = ConfigDict(extra="ignore")  # the runner may be newer or older than the operator

    phase: Phase
    phase_seconds: int = Field(0, ge=0, lt=2**31)
    cells_done: int = Field(0, ge=0, lt=2**31)  # measured, reused and skipped
    cells_total: int = Field(0, ge=0, lt=2**31)
    cells_invalid: int = Field(0, ge=0, lt=2**31)
    seconds_left: int | None = Field(None, ge=0, lt=2**31)
    flags: list[str] = Field([], max_length=MAX_FLAGS)  # every flag of the target's cells so far
    reason: Reason = ""  # why it is Waiting, or why it failed
    message: Message = ""
    cell: Message = ""  # the one being measured
    cell_seconds: int = Field(0, ge=0, lt=2**31)  # its part of `seconds_left`
    peak: Peak | None = None

    def after(self, seconds: float) -> Self:
        """With the time left counted down. A cell that overruns takes nothing from the time of those after it."""
        spent = min(round(seconds), self.cell_seconds)
        left = self.seconds_left and max(0, self.seconds_left - spent)
        return self.model_copy(update={"seconds_left": left, "cell_seconds": self.cell_seconds - spent})


def last_progress(log: bytes) -> Progress | None:
    prefix = PROGRESS_PREFIX.encode()
    for line in reversed(log.split(b"\n")):
        if line.startswith(prefix):
            with suppress(ValidationError):
                return Progress.model_validate_json(line.removeprefix(prefix))
    return None


class Outcome(Progress):
    """The termination message: the last snapshot, with a `reason` if the attempt failed."""

    succeeded: bool
