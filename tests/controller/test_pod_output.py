"""Fuzzes what a pod says back: progress lines in its log, and its termination message."""

import json
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from tests.controller.test_decide import a_job, a_pod, a_run, step
from wattbench.api.pod import PROGRESS_PREFIX, Outcome, Phase, last_progress
from wattbench.api.status import MAX_FLAGS, MAX_MESSAGE_BYTES, Status
from wattbench.controller import diagnosis
from wattbench.controller.objects import Exit
from wattbench.runner.progress import Reporter

# The kubelet shares 12 KiB among a pod's containers, so with two sidecars each keeps this much.
TERMINATION_BYTES = 3072

characters = st.characters() | st.sampled_from('\x1b\n"\\\ud800\N{BOMB}')
texts = st.text(characters) | characters.map(lambda character: character * 5000)
values = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | texts, st.lists, max_leaves=4)
phases = st.sampled_from(get_args(Phase))
counts = st.integers(0, 2**31 - 1)
snapshots = st.fixed_dictionaries(
    {"phase": phases, "succeeded": st.booleans()},
    optional={"cellsDone": counts, "cellsTotal": counts, "reason": texts, "message": texts, "flags": st.lists(texts)},
)
damage = st.dictionaries(st.sampled_from([field.alias for field in Outcome.model_fields.values()]), values, max_size=1)
said = st.builds(lambda whole, changes: json.dumps(whole | changes), snapshots, damage) | st.just("[" * 5000) | texts


def assert_can_be_written(status):
    assert Status.model_validate_json(status.model_dump_json()) == status
    message = status.targets[0].message or ""
    assert message.isprintable()
    assert len(message.encode()) <= MAX_MESSAGE_BYTES


@given(st.lists(st.binary() | said.map(lambda text: (PROGRESS_PREFIX + text).encode(errors="replace")), max_size=4))
def test_no_log_ends_a_target_or_spoils_status(lines):
    run, progress = a_run(), last_progress(b"\n".join(lines))
    decision = step(run, [a_job(run)], [a_pod(run)], progress={"pod": progress} if progress else {})
    assert (decision.status.phase, decision.create, decision.delete) == ("Running", [], [])
    assert_can_be_written(decision.status)


@given(said, st.booleans())
def test_no_termination_message_changes_a_verdict_or_spoils_status(message, complete):
    run = a_run()
    job = a_job(run, complete=complete, failure=None if complete else "failed")
    pod = a_pod(run, phase="Succeeded" if complete else "Failed", exit=Exit("", 0 if complete else 1, message))
    status = step(run, [job], [pod]).status
    assert (status.phase, status.reason is None) == (pod.phase, complete)
    assert_can_be_written(status)


@given(phases, texts, st.binary(), st.integers(0, 200))
def test_whatever_the_runner_has_to_say_reaches_the_operator_whole(phase, message, noise, cut):
    shown = []
    reporter = Reporter(shown.append, print)
    reporter.update(flags=["F" * 20] * MAX_FLAGS)
    reporter.enter(phase, "VolumeFull", message)
    line = (PROGRESS_PREFIX + shown[-1].model_dump_json()).encode()
    assert last_progress(b"\n".join([noise, line, noise, line[:cut]])) == shown[-1]

    outcome = reporter.outcome("ServerFailed", message)
    kept = outcome.model_dump_json().encode()[:TERMINATION_BYTES].decode(errors="replace")
    assert diagnosis.outcome(a_pod(a_run(), exit=Exit("Error", 1, kept))) == outcome
