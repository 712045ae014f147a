"""The main process of a pod: `python -I -m wattbench.runner prepare|measure`. See `api.pod` for its contract."""

import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from wattbench.api import pod
from wattbench.api.errors import InputError, TargetError
from wattbench.inputs.files import read_inputs
from wattbench.plan import Target
from wattbench.results.posts import Poster
from wattbench.results.store import Store
from wattbench.runner.commit import cold_start
from wattbench.runner.commit.ledger import patiently
from wattbench.runner.prepare import weights
from wattbench.runner.prepare.model import prepare
from wattbench.runner.progress import Reporter
from wattbench.runner.secrets import secret_values
from wattbench.runner.site import Site
from wattbench.runner.team import link
from wattbench.runner.team.gathering import NodesMissingError
from wattbench.runner.together import take_part
from wattbench.runner.tuning import attempt_for

HEARTBEAT_S = 5
EXIT_TERMINATED = 128 + signal.SIGTERM


def main(stage: str) -> int:
    os.umask(0o002)  # pods of different users share one group and one volume
    signal.signal(signal.SIGTERM, _terminate)
    reporter = Reporter(lambda progress: _write(pod.PROGRESS_PREFIX + progress.model_dump_json()), _say)
    threading.Thread(target=_beat, args=[reporter], daemon=True).start()
    code, reason, message = 0, "", ""
    try:
        _work(stage, reporter)
        reporter.enter("Done")
    except NodesMissingError as error:
        code, reason, message = pod.EXIT_NODES_MISSING, error.reason, str(error)
    except TargetError as error:
        code, reason, message = pod.EXIT_PERMANENT if error.permanent else pod.EXIT_RETRY, error.reason, str(error)
    except InputError as error:
        code, reason, message = pod.EXIT_PERMANENT, "BadInput", str(error)
    except SystemExit:
        code, reason, message = EXIT_TERMINATED, "Interrupted", "the pod was told to stop; finished cells are kept"
    except Exception as error:
        print(reporter.redactor.mask(traceback.format_exc()), end="", file=sys.stderr)
        code, reason, message = pod.EXIT_RETRY, "InternalError", f"{type(error).__name__}; see the pod's log"
    if code:
        reporter.say(f"{reason}: {message}")
    with suppress(OSError):
        Path(pod.TERMINATION_LOG).write_bytes(reporter.outcome(reason, message).model_dump_json().encode())
    return code


def _work(stage: str, reporter: Reporter) -> None:
    file, base, queued = Path(pod.TARGET_FILE), Path(pod.RESULTS_MOUNT), os.environ.get("WATTBENCH_QUEUED_AT")
    target = Target.model_validate_json(file.read_bytes())
    reporter.redactor.add(secret_values(target))
    site = Site(
        base,
        base / target.results_path,
        Path(pod.CACHE_MOUNT) if target.cached else None,
        on_cluster=True,
        run_id=os.environ.get(pod.RUN_ID_ENV) or None,
        queued_at=datetime.fromisoformat(queued) if queued else None,
        placed_at=datetime.fromtimestamp(file.lstat().st_mtime, UTC),
    )
    if stage == "measure":
        attempt = partial(_attempt, target, reporter)
        return take_part(target, site, reporter, attempt) if target.variant.nodes > 1 else attempt(site)
    commit = patiently(lambda: weights.pin(target, Store(site.results), base, site.cache), site, reporter)
    prepared = prepare(target, commit, base, site.cache, reporter.enter)
    patiently(lambda: cold_start.preparation(Store(site.results), target, commit, prepared), site, reporter)
    return None


def _attempt(target: Target, reporter: Reporter, site: Site) -> None:
    attempt = attempt_for(target, read_inputs(target, site.locate), site, reporter)
    reporter.followers.append(poster := Poster(site.results, target.name))
    try:
        attempt.run()
    finally:
        reporter.followers.remove(poster)
        poster.close()
        attempt.conclude()


def _terminate(*_: object) -> None:
    link.disarm()  # the other pods may be ending too, and this one must not wait for them again
    sys.exit(EXIT_TERMINATED)


def _beat(reporter: Reporter) -> None:
    while True:
        time.sleep(HEARTBEAT_S)
        reporter.update()


def _say(text: str) -> None:
    _write(" ".join(text.split()))  # a server's words must not start a line of their own


def _write(line: str) -> None:
    os.write(1, f"{line}\n".encode(errors="replace"))


if __name__ == "__main__":
    os._exit(main(sys.argv[1]))  # all is written, and the node is held while Python takes its modules apart
