"""Runs each target of a manifest on this machine, one after another, showing progress."""

import shlex
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from pathlib import Path

from wattbench import plan
from wattbench.api.errors import InputError, TargetError
from wattbench.api.pod import Progress
from wattbench.api.spec import BenchmarkRun
from wattbench.cli import startup
from wattbench.inputs.files import Inputs, read_inputs
from wattbench.results.posts import Poster
from wattbench.results.store import Store
from wattbench.runner.commit.ledger import patiently
from wattbench.runner.progress import Reporter
from wattbench.runner.redaction import Redactor
from wattbench.runner.secrets import secret_values
from wattbench.runner.serve.endpoint import require_one_keyholder
from wattbench.runner.serve.kinds import deployment_of
from wattbench.runner.site import Site
from wattbench.runner.tuning import attempt_for

EXIT_INTERRUPTED = 130


def run_here(
    run: BenchmarkRun,
    base: Path,
    out: Path | None,
    names: Sequence[str],
    fresh: bool,
    reword: Callable[[str], str] = str,
) -> int:
    """Returns the exit code. Bad input raises before anything is launched. All messages go through `reword`."""
    startup.do_without("pandas", "trio")  # Arrow and httpx would import them
    try:
        targets, inputs, site = _checked(run, base, out, names)
        with ExitStack() as stack:
            return _run(run, targets, inputs, site, fresh, reword, stack)
    except InputError as error:
        raise InputError(reword(str(error))) from None


def _checked(
    run: BenchmarkRun, base: Path, out: Path | None, names: Sequence[str]
) -> tuple[list[plan.Target], Inputs, Site]:
    targets = plan.targets(run)
    if unknown := set(names) - {target.name for target in targets}:
        raise InputError(f"--target {min(unknown)}: no such target; use one of {', '.join(t.name for t in targets)}")
    targets = [target for target in targets if target.name in names or not names]
    site = Site(base, out or Path("results", run.metadata.name))
    if site.results.exists() and not site.results.is_dir():
        raise InputError(f"--out {site.results}: is a file; give a folder")
    inputs = read_inputs(targets[0], site.locate)
    for target in targets:
        deployment_of(target, site)  # refuses a secret that is missing
    require_one_keyholder(targets)
    return targets, inputs, site


def _run(
    run: BenchmarkRun,
    targets: list[plan.Target],
    inputs: Inputs,
    site: Site,
    fresh: bool,
    reword: Callable[[str], str],
    stack: ExitStack,
) -> int:
    for note in inputs.notes:
        print(note)
    if fresh:  # for every target now, or resuming would reuse the old cells of those that were not reached
        reporter = Reporter(lambda _: None, print)
        patiently(lambda: [Store(site.results).generation(each.name, fresh=True) for each in targets], site, reporter)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    failed, attempts = [], []
    # Every server inherits this environment, and with it the secrets of the other targets.
    redactor = Redactor(value for target in plan.targets(run) for value in secret_values(target))
    posters = {each.name: stack.enter_context(closing(Poster(site.results, each.name))) for each in targets}
    for target in targets:
        posters[target.name].wait(target.cell_count)
    for target in targets:
        try:
            with _display(target.name, reword) as reporter, closing(posters[target.name]) as poster:
                reporter.followers.append(poster)
                reporter.redactor = redactor
                attempts.append(attempt := attempt_for(target, inputs, site, reporter))
                attempt.run()
                reporter.say(f"done: {attempt.counts}")
        except TargetError as error:
            failed.append(target.name)
            print(_printable(f"error: {target.name} failed: {error.reason}: {reword(str(error))}"), file=sys.stderr)
        except KeyboardInterrupt:
            again = "the same command without --fresh" if fresh else "the same command"
            print(f"Stopped. Finished cells are kept; run {again} to resume.", file=sys.stderr)
            return EXIT_INTERRUPTED
        except InputError as error:
            raise InputError(redactor.mask(str(error))) from None
        except Exception:  # a fault of our own must not cost the other targets their night
            failed.append(target.name)
            print(redactor.mask(traceback.format_exc()), end="", file=sys.stderr)
    for attempt in attempts:  # only now, so that resuming a later target does not measure the earlier ones anew
        attempt.conclude()
    if len(failed) < len(targets):
        print(f"See the results with: wattbench summary {shlex.quote(str(site.results))}")
    if failed and len(targets) > 1:
        print(f"error: {len(failed)} of {len(targets)} targets failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


@contextmanager
def _display(name: str, reword: Callable[[str], str]) -> Iterator[Reporter]:
    """A live line on a terminal; elsewhere, a plain line for each phase and each cell."""
    shown: list[str] = []

    def say(text: str) -> None:
        print(_printable(f"{name}: {reword(text)}"), flush=True)

    def say_phase(progress: Progress) -> None:
        if shown[-1:] != [progress.phase]:
            shown.append(progress.phase)
            say(_status(progress))

    if not sys.stdout.isatty():
        yield Reporter(say_phase, say)
        return
    from rich.live import Live
    from rich.text import Text

    reporter = Reporter(lambda _: None, say)
    with Live(
        get_renderable=lambda: Text(f"{name}: {_status(reporter.snapshot())}"), refresh_per_second=1, transient=True
    ):
        yield reporter


def _status(progress: Progress) -> str:
    parts = [
        f"{progress.phase} {timedelta(seconds=progress.phase_seconds)}" if progress.phase_seconds else progress.phase
    ]
    if progress.cells_total:
        parts.append(f"{progress.cells_done}/{progress.cells_total} cells")
    if progress.phase == "Measuring" and progress.seconds_left:
        parts.append(f"about {timedelta(seconds=progress.seconds_left)} left")
    return ", ".join(parts)


def _printable(text: str) -> str:
    """A server's words must not drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
