"""decide() on states that a real cluster reaches only rarely or slowly."""

import dataclasses
import json

import pytest

from tests.controller.tenant import cluster_manifest, outcome
from wattbench.api import labels
from wattbench.api.pod import Progress
from wattbench.api.status import MAX_MESSAGE_BYTES
from wattbench.controller import status, tasks
from wattbench.controller.decide import decide
from wattbench.controller.jobs import RunnerImage, build, job_labels
from wattbench.controller.objects import Exit, Job, Pod, Run, timestamp, work_of
from wattbench.controller.observations import Claim, Observations, Refusal, Warned

NOW = 1_800_000_000
CLAIMS = {"results": Claim(shared=True), "cache": Claim(shared=True)}
CACHE = {"claimName": "cache"}
OLD_DRIVER = "error running hook #0\nnvidia-container-cli: requirement error: unsatisfied condition: cuda>=13.0, please"


def a_run(after=None, **fields):
    """`after` is the decision whose status has been written."""
    body = cluster_manifest(**fields)
    body["metadata"] |= {"namespace": "default", "uid": "run", "generation": 1, "creationTimestamp": timestamp(NOW)}
    return Run.read(body | {"status": after.status.model_dump(exclude_none=True) if after else {}})


def a_job(run, target=0, step=-1, **fields):
    name = run.pipelines[target].tasks[step].name
    return Job(**{"name": name, "uid": name, "owner": "run"} | fields)


def a_pod(run, target=0, step=-1, **fields):
    task = run.pipelines[target].tasks[step]
    usual = {"name": "pod", "uid": "pod", "owner": task.name, "phase": "Running", "node": "node"}
    return Pod(**usual | {"work": work_of(job_labels(task))} | fields)


def step(run, jobs=(), pods=(), now=NOW, **seen):
    return decide(run, jobs, pods, Observations(**{"claims": CLAIMS} | seen), now)


def created(decision):
    return [task.target.name for task in decision.create]


def test_progress_and_flags_reach_status_and_outlast_an_unreadable_log():
    run = a_run()
    state = [a_job(run)], [a_pod(run)]
    progress = Progress(phase="Measuring", cellsDone=3, cellsTotal=9, secondsLeft=60, flags=["PowerCapped"])
    first = step(run, *state, progress={"pod": progress})
    assert (first.status.phase, first.status.progress, first.status.flags) == ("Running", "3/9", ["PowerCapped"])
    assert first.status.targets[0].seconds_left == 60
    assert step(a_run(first), *state, now=NOW + 99).status == first.status


@pytest.mark.parametrize(
    ("phase", "later", "recheck_s"),
    [("Pending", 1, 5), ("Pending", 40, 20), ("Pending", 9999, 60), ("Running", 9999, 5)],
)
def test_a_run_that_only_waits_is_polled_less_and_less(phase, later, recheck_s):
    run = a_run()
    assert step(run, [a_job(run)], [a_pod(run, phase=phase)], now=NOW + later).recheck_s == recheck_s


def test_a_compilation_shows_its_time_in_whole_minutes():
    fields = {"accelerator": {"vendor": "Qualcomm"}, "cache": CACHE}
    run = a_run(**fields)
    state = [a_job(run, step=0, complete=True), a_job(run, step=1)], [a_pod(run, step=1)]
    first = step(run, *state, progress={"pod": Progress(phase="Compiling", phaseSeconds=3720)})
    assert (first.status.targets[0].phase, first.status.reason) == ("Compiling", None)
    assert first.status.message == "a.gpu: Compiling for 62 min."
    later = step(a_run(first, **fields), *state, progress={"pod": Progress(phase="Compiling", phaseSeconds=3779)})
    assert later.status == first.status


def test_a_full_volume_is_a_warning_once():
    run = a_run()
    state = [a_job(run)], [a_pod(run)]
    full = {"pod": Progress(phase="Waiting", reason="VolumeFull", message="free some space")}
    first = step(run, *state, progress=full)
    assert status.events(run.status, first.status)[0] == status.Event("Warning", "VolumeFull", "a.gpu: free some space")
    assert status.events(first.status, step(a_run(first), *state, progress=full).status) == []


def test_what_a_pod_says_cannot_decide_anything_or_outgrow_status():
    run = a_run(models=[f"m{index}" for index in range(64)])
    flags = [f"F{index}".ljust(48, "x") for index in range(30)] + ["<b>", "X" * 9999]
    said = Progress(phase="Done", reason="not a word", message="\x1b[2J" + "\N{BOMB}" * 890, flags=flags, cellsTotal=1)
    jobs = [a_job(run, index) for index in range(64)]
    found = step(run, jobs, [a_pod(run, index) for index in range(64)], progress={"pod": said}).status
    assert (found.phase, found.reason, len(found.flags)) == ("Running", "RunnerFailed", 30)
    assert "\x1b" not in found.message
    assert len(found.message.encode()) <= MAX_MESSAGE_BYTES
    assert 4 * len(found.model_dump_json(exclude_none=True).encode()) < 1_000_000  # a run has at most 256 targets


@pytest.mark.parametrize(
    ("pod", "warning", "reason"),
    [
        ({"phase": "Pending"}, None, "PodStarting"),
        ({"phase": "Pending"}, ("FailedAttachVolume", "Multi-Attach error for volume"), "VolumeUnavailable"),
        ({"phase": "Pending"}, ("FailedMount", "configmap references non-existent config key: k"), "ConfigMapMissing"),
        ({"phase": "Pending"}, ("FailedCreatePodSandBox", "no network"), "PodStuck"),
        ({"phase": "Pending", "sandbox_ready": True}, ("FailedMount", 'configmap "c" not found'), "PodStarting"),
        ({"phase": "Pending", "waiting": ("X", "couldn't find key token in Secret a/b")}, None, "SecretMissing"),
        ({"phase": "Pending", "waiting": ("ErrImageNeverPull", "")}, None, "ImagePullFailed"),
        (
            {"phase": "Pending", "node": None, "unschedulable": "unbound immediate PersistentVolumeClaims"},
            None,
            "VolumeUnavailable",
        ),
        ({"phase": "Pending", "node": None, "created": NOW - 5}, None, None),
        ({"phase": "Pending", "node": None, "created": NOW - 500}, None, "Unschedulable"),
        ({"phase": "Pending", "waiting": ("CreateContainerError", OLD_DRIVER)}, None, "DriverMismatch"),
        ({"node_silent": True}, None, "NodeLost"),
        ({"delete_by": NOW + 5, "disruption": "preempted"}, None, "Interrupted"),
    ],
)
def test_a_waiting_pod_has_a_reason(pod, warning, reason):
    run = a_run()
    decision = step(run, [a_job(run)], [a_pod(run, **pod)], warnings={"pod": Warned(*warning)} if warning else {})
    assert (decision.status.phase, decision.status.reason, decision.delete) == ("Pending", reason, [])


@pytest.mark.parametrize(
    ("pod", "reason", "words"),
    [
        ({"exit": Exit("Error", 1, outcome(reason="ServerFailed", message="no CUDA"))}, "ServerFailed", "no CUDA"),
        ({"exit": Exit("Error", 1, "first\nversion `GLIBC_2.28' not found\n")}, "RunnerFailed", "1: version `GLIBC"),
        ({"exit": Exit("Error", 1, json.dumps({"phase": "Unheard"}))}, "RunnerFailed", "code 1"),
        ({"exit": Exit("Error", 143, ""), "kubelet_message": "ephemeral storage"}, "PodEvicted", "ephemeral"),
        ({"exit": Exit("StartError", 128, OLD_DRIVER)}, "DriverMismatch", "needs driver 580"),
        (None, "JobFailed", "backoff limit"),
    ],
)
def test_a_failed_job_has_a_cause(pod, reason, words):
    run = a_run()
    found = step(run, [a_job(run, failure="backoff limit")], [a_pod(run, phase="Failed", **pod)] if pod else []).status
    assert (found.phase, found.reason) == ("Failed", reason)
    assert words in found.message


def test_a_job_without_a_pod_or_a_pod_that_is_ending_is_remarked_on_only_if_it_lasts():
    run = a_run()
    job = a_job(run, created=NOW)
    assert [step(run, [job], now=NOW + later).status.reason for later in (5, 500)] == [None, "PodStarting"]
    assert step(run, [job], [a_pod(run, exit=Exit("Completed", 0, outcome(), NOW - 5))]).status.reason is None


def test_a_fault_in_laying_out_one_run_stops_only_that_run(monkeypatch):
    monkeypatch.setattr(tasks, "pipelines", lambda *_: 1 / 0)
    found = step(a_run(models=["unforeseen"])).status
    assert (found.phase, "ZeroDivisionError" in found.message) == ("Invalid", True)


def test_a_pod_on_a_dead_node_gets_a_new_job_which_it_does_not_hold_up():
    run = a_run(scheduling={"maxParallel": 1})
    job, pod = a_job(run), a_pod(run, delete_by=NOW)
    assert step(run, [job], [pod], now=NOW + 10).delete == []
    assert created(step(run, [], [pod], now=NOW + 10)) == []
    assert step(run, [job], [pod], now=NOW + 31).delete == [job]
    assert created(step(run, [], [pod], now=NOW + 31)) == ["a.gpu"]
    assert step(run, [a_job(run, uid="new")], [pod], now=NOW + 31).delete == []


def test_a_result_waits_for_the_pod_that_holds_its_outcome():
    run = a_run()
    assert step(run, [a_job(run, complete=True)], [a_pod(run)]).status.phase == "Running"


def test_an_edited_targets_new_job_waits_for_the_old_pod_even_before_the_old_job_is_deleted():
    old = a_run()
    decision = step(a_run(workload={"repeats": 2}), [a_job(old)], [a_pod(old)])
    assert (decision.delete, decision.create, decision.status.reason) == ([a_job(old)], [], "WaitingForOldPod")


def test_a_failed_download_fails_its_models_targets_until_it_is_edited_or_retried():
    fields = {"cache": CACHE, "models": ["a", "b"]}
    run = a_run(**fields)
    jobs = [a_job(run, 0, 0, failure="failed"), a_job(run, 1, 0, complete=True)]
    failed = step(run, jobs)
    assert ([target.phase for target in failed.status.targets], created(failed)) == (["Failed", "Pending"], ["b.gpu"])
    assert created(step(a_run(failed, **fields), jobs[1:])) == ["b.gpu"]
    assert step(a_run(failed, retry=1, **fields), jobs).delete == jobs[:1]
    roomier = {"prepare": {"resources": {"memory": "8Gi"}}}
    assert "a.download" in created(step(a_run(failed, accelerator=roomier, **fields), jobs))


def test_a_running_benchmark_does_not_need_its_download_job_any_more():
    run = a_run(cache=CACHE)
    assert step(run, [a_job(run)], [a_pod(run)]).create == []


def test_a_finished_run_is_stable_and_reopens_for_a_new_target():
    run = a_run()
    done = step(run, [a_job(run, complete=True)])
    again = step(a_run(done), now=NOW + 9999)
    assert (again.status, again.create, again.recheck_s) == (done.status, [], None)
    assert created(step(a_run(done, scheduling={"priorityClassName": "high"}))) == []
    grown = step(a_run(done, models=["a", "b"]))
    assert (created(grown), grown.status.completion_time) == (["b.gpu"], None)


@pytest.mark.parametrize(("written", "later", "deleted"), [(False, 0, False), (True, 0, True)])
def test_a_ttl_of_zero_deletes_only_after_the_end_is_written(written, later, deleted):
    run = a_run(ttlSecondsAfterFinished=0)
    jobs = [a_job(run, complete=True)]
    run = a_run(step(run, jobs) if written else None, ttlSecondsAfterFinished=0)
    assert step(run, jobs, now=NOW + later).delete_run is deleted


def test_the_ttl_counts_from_the_end():
    run = a_run(ttlSecondsAfterFinished=100)
    waiting = step(a_run(step(run, [a_job(run, complete=True)]), ttlSecondsAfterFinished=100), now=NOW + 40)
    assert (waiting.delete_run, waiting.recheck_s) == (False, 60)


def test_jobs_of_another_owner_and_of_a_run_being_deleted_are_left_alone():
    run = a_run()
    assert step(run, [a_job(run, name="rendered", owner=None)]).delete == []
    assert step(dataclasses.replace(run, deleting=True)).create == []


def test_suspend_works_on_an_invalid_spec():
    job = a_job(a_run())
    decision = step(a_run(results=None, suspend=True), [job])
    assert (decision.status.phase, decision.delete) == ("Invalid", [job])


def test_a_refused_job_is_tried_again_and_keeps_no_slot():
    run = a_run(models=["a", "b"], scheduling={"maxParallel": 1})
    decision = step(run, refusals={a_job(run).name: Refusal(500, "failed calling webhook")})
    assert (decision.status.reason, created(decision), decision.recheck_s) == ("PodRefused", ["b.gpu"], 5)


def outlived(run, code=0, ago=60, **fields):
    """A pod whose runner has ended, and whose sidecar has not."""
    said = outcome(succeeded=not code, reason="ServerDied" if code else "", cellsDone=7, cellsTotal=7)
    return a_pod(run, exit=Exit("", code, said, NOW - ago), sidecar_runs_on=True, **fields)


@pytest.mark.parametrize(("code", "phase"), [(0, "Succeeded"), (2, "Failed")])
def test_a_job_that_a_sidecar_holds_goes_once_the_runners_outcome_is_written(code, phase):
    run = a_run()
    jobs, pods = [a_job(run)], [outlived(run, code)]
    assert step(run, jobs, [outlived(run, code, ago=5)]).status.phase == "Running"
    first = step(run, jobs, pods)
    assert (first.status.phase, first.status.progress, first.delete) == (phase, "7/7", [])
    assert step(a_run(first), jobs, pods).delete == jobs
    gone = step(a_run(first))
    assert (gone.status, gone.create) == (first.status, [])


def test_a_runner_that_fails_beside_a_sidecar_gets_three_pods():
    run = a_run()
    for number in (1, 2, 3):
        jobs, pods = [a_job(run)], [outlived(run, 1, name=f"pod-{number}")]
        noted = step(run, jobs, pods)
        deleted = step(a_run(noted), jobs, pods)
        again = step(a_run(deleted))
        assert (noted.delete, deleted.delete, created(again)) == ([], jobs, ["a.gpu"] if number < 3 else [])
        run = a_run(again)
    assert (run.status.phase, run.status.reason) == ("Failed", "ServerDied")


def test_a_download_that_a_sidecar_holds_goes_and_is_not_made_again():
    variants = [{"name": name, "accelerator": "gpu"} for name in "xyz"]

    def run_of(count, after=None):
        models = [{"name": "a", "source": "example/a", "variants": variants[:count]}]
        return a_run(after, models=models, cache=CACHE, scheduling={"maxParallel": 1})

    jobs, pods = [a_job(run_of(2), step=0)], [outlived(run_of(2), step=0)]
    noted = step(run_of(2), jobs, pods)
    deleted = step(run_of(2, noted), jobs, pods)
    assert (noted.delete, deleted.delete) == ([], jobs)
    assert created(step(run_of(2, deleted))) == ["a.x"]
    # A target that is added later downloads again, and the others leave that Job alone.
    assert step(run_of(3, deleted), jobs, [a_pod(run_of(3), step=0)]).delete == []


def test_the_third_eviction_under_pressure_fails_the_target_even_if_the_pods_are_cleaned_up():
    run = a_run()
    jobs = [a_job(run)]
    for number in (1, 2, 3):
        assert run.status.phase != "Failed"
        evicted = {"phase": "Failed", "pressured": True, "disruption": "", "kubelet_message": "low on resource: memory"}
        pods = [a_pod(run, name=f"pod-{number}", **evicted), a_pod(run)]
        decision = step(run, jobs, pods)
        run = a_run(decision)
    assert (run.status.phase, run.status.reason) == ("Failed", "PodEvicted")
    assert step(run, jobs, pods).delete == jobs
    assert step(a_run(decision, retry=1)).status.targets[0].failed_pods is None


def test_a_job_from_before_an_upgrade_is_left_to_work_and_made_anew_if_it_fails():
    run = a_run()
    body = build(run.pipelines[0].tasks[-1], RunnerImage())
    body["metadata"] |= {"uid": body["metadata"]["name"], "creationTimestamp": timestamp(NOW)}
    new = dataclasses.replace(Job.read(body), owner="run", failure="")
    del body["metadata"]["labels"][labels.MADE_BY]
    old = dataclasses.replace(Job.read(body), owner="run")
    assert step(run, [old], [a_pod(run)]).delete == []

    old = dataclasses.replace(old, failure="")
    replaced = step(run, [old])
    assert (replaced.delete, replaced.status.phase) == ([old], "Pending")
    assert created(step(a_run(replaced))) == ["a.gpu"]
    assert step(a_run(replaced), [new]).status.phase == "Failed"
