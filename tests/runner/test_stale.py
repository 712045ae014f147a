"""A cell is reused only with evidence that the server is the same."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

import wattbench
from tests import builders
from tests.conftest import SERVER
from tests.runner.runs import custom, endpoint, launched
from tests.runner.test_resume import read_until
from wattbench.devices.meter import Inventory
from wattbench.runner.serve.evidence import Evidence, Witness
from wattbench.runner.site import Site

pytestmark = pytest.mark.punctual  # these need valid cells

TWO_LOADS = {"concurrency": [1, 2], "minDurationSeconds": 0.7}


@pytest.fixture
def replace_server():
    """Starts the stand-in in place of the last one, at the same URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    @contextmanager
    def running(args, env):
        command = [sys.executable, SERVER, "--port", str(port), *map(str, args)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | env) as process:
            try:
                yield process.stdout.readline()
            finally:
                process.kill()

    with ExitStack() as stack:

        def start(*args, **env):
            stack.close()
            stack.enter_context(running(args, env))
            return f"http://127.0.0.1:{port}"

        yield start


def interrupt(lab, run, after="repeat 0"):
    process = lab.start(run)
    read_until(process, after)
    process.kill()
    process.wait()


def series_sizes(lab):
    return list(lab.table("cells").sort_values("started_at").groupby("series", sort=False).size())


def test_an_endpoint_measured_again_gives_the_new_servers_numbers(lab, replace_server):
    run = endpoint(replace_server("--ttft", 0.02))
    lab.run(run)
    assert "measuring anew, beside the earlier results, as the last run finished" in lab.run(run)
    replace_server("--ttft", 0.4)
    lab.run(run)
    assert series_sizes(lab) == [1, 1, 1]
    assert wattbench.load(lab.out).points.ttft_mean_s.item() == pytest.approx(0.5, abs=0.1)


def test_two_folders_of_one_endpoint_are_not_averaged(lab, replace_server):
    lab.run(endpoint(replace_server("--ttft", 0.02)))
    before = lab.out.rename(lab.folder / "before")
    lab.run(endpoint(replace_server("--ttft", 0.4)))
    point = wattbench.load([before, lab.out]).points.iloc[0]
    assert (point.repeats, point.ttft_mean_s) == (1, pytest.approx(0.5, abs=0.1))


def test_an_interrupted_endpoint_run_resumes_and_spares_its_finished_targets(lab, serve):
    accelerators = [{"name": name, "endpoint": {"url": serve()}} for name in "ab"]
    run = builders.manifest(accelerators=accelerators, workload={"minDurationSeconds": 0.7})
    interrupt(lab, run, after="tiny.b: Measuring")
    assert "tiny.a: reused 1 cell" in lab.run(run)
    assert len(series_sizes(lab)) == 2


def test_an_interrupted_endpoint_run_resumes_only_on_the_same_server(lab, replace_server):
    run = endpoint(replace_server(), workload=TWO_LOADS)
    interrupt(lab, run)
    replace_server()
    interrupt(lab, run)
    assert series_sizes(lab) == [1, 1]
    assert "reused 1 cell" in lab.run(run)
    assert len(series_sizes(lab)) == 2


def test_a_new_slo_reuses_a_finished_endpoints_cells_unless_the_server_shows_a_change(lab, replace_server):
    url = replace_server()
    lab.run(endpoint(url, slo={"latencySeconds": 5}))
    assert "from out, as only the SLO is new" in lab.run(endpoint(url, slo={"latencySeconds": 6}))
    replace_server(STANDIN_VERSION="2")
    assert "the server has changed (its version" in lab.run(endpoint(url, slo={"latencySeconds": 7}))
    assert len(series_sizes(lab)) == 2


@pytest.mark.parametrize(("variable", "what"), [("STANDIN_VERSION", "version"), ("STANDIN_CACHE_DTYPE", "cache")])
def test_an_endpoint_that_is_changed_in_mid_run_fails_its_target(lab, replace_server, variable, what):
    process = lab.start(endpoint(replace_server(), workload=TWO_LOADS))
    read_until(process, "repeat 0")
    replace_server(**{variable: "2"})
    assert f"ServerChanged: the server changed its {what}" in process.communicate()[0]
    assert list(wattbench.load(lab.out).targets.state) == ["failed"]


def test_the_environment_counts_but_not_the_shell_or_a_secret(lab):
    lab.run(launched(), OMP_NUM_THREADS="1", SSH_TTY="/dev/pts/1", HF_TOKEN="first-token")
    assert "the variable OMP_NUM_THREADS" in lab.run(launched(), OMP_NUM_THREADS="2")
    shell = {"SSH_TTY": "/dev/pts/2", "SHLVL": "9", "TMUX": "x", "HOSTNAME": "pod-x1", "HF_TOKEN": "second-token"}
    assert "reused 1 cell" in lab.run(launched(), OMP_NUM_THREADS="1", PATH=f"{os.environ['PATH']}:/none", **shell)
    assert len(series_sizes(lab)) == 2


def test_a_custom_engines_weights_are_found_beside_the_manifest_and_count(tmp_path, wattbench):
    (home := tmp_path / "study").mkdir()
    run = launched(server=custom("--weights", "{model}", "--log", tmp_path / "server.log"))
    run["spec"]["accelerators"][0]["server"]["command"][:0] = ["sh", "-c", 'date >>server.log; exec "$@"', "sh"]
    run["spec"]["models"][0]["source"] = "m.gguf"
    (home / "run.yaml").write_text(json.dumps(run))
    said = []
    for weights in (b"one", b"one", b"two"):
        (home / "m.gguf").write_bytes(weights)
        said.append(wattbench("run", "study/run.yaml", "--out", "out").stdout)
    assert [("reused 1" in text, "(the weights)" in text) for text in said[1:]] == [(True, False), (False, True)]
    assert f"--weights {home}/m.gguf " in next((tmp_path / "out/logs").iterdir()).read_text()


def test_an_engine_behind_a_wrapper_counts_by_its_packages_code_and_files(lab):
    site = lab.folder / "env/lib/python3.11/site-packages"
    for folder in (lab.folder / "env/bin", site / "engine", site / "engine-1.0.dist-info"):
        folder.mkdir(parents=True)
    (lab.folder / "env/bin/python").symlink_to(os.path.realpath(sys.executable))
    files = {
        site / "engine-1.0.dist-info/RECORD": "",
        site / "engine/__init__.py": "",
        site / "engine/__main__.py": f"import runpy; runpy.run_path({str(SERVER)!r})",
        lab.folder / "serve.sh": '. ./settings.sh\nexec env/bin/python -m engine --weights=m.onnx "$@"',
        lab.folder / "settings.sh": f"export PYTHONPATH={site}",
        lab.folder / "m.onnx": "",
    }
    for path, text in files.items():
        path.write_text(text)
    run = launched(server={"engine": "Custom", "command": ["sh", "serve.sh", "--port", "{port}"]})
    lab.run(run)
    assert "reused 1 cell" in lab.run(run)

    (entry,) = sorted((lab.out / "state").glob("journal_*"))[-1:]
    recorded = Evidence(**json.loads(entry.read_text().splitlines()[0])["evidence"])

    def changes():
        witness = Witness(builders.target(), Site(lab.folder, lab.out), Inventory([], None))
        return witness.changes(recorded, recorded)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(lab.folder)
        assert changes() == []
        for path, text in files.items():
            path.write_text(f"{text}\n#")
            assert len(changes()) == 1, path
            path.write_text(text)
    (site / "engine-1.0.dist-info").rename(site / "engine-2.0.dist-info")
    assert f"the server has changed (the packages {site})" in lab.run(run)


def test_another_program_of_the_same_name_on_the_path_is_a_change(lab):
    run = launched(server={"engine": "Custom", "command": ["engine", "--port", "{port}"]})
    for folder in (lab.folder / "old", lab.folder / "new"):
        folder.mkdir()
        (folder / "engine").write_text(f'#!/bin/sh\nexec {sys.executable} {SERVER} "$@" # {folder.name}')
        (folder / "engine").chmod(0o755)
        output = lab.run(run, PATH=f"{folder}:{os.environ['PATH']}")
    assert "the server has changed (the program engine)" in output


def test_a_version_that_only_the_launch_reveals_starts_a_series(lab):
    server = custom()
    server["command"][:0] = ["sh", "-c", 'STANDIN_VERSION=$(cat v*.txt) exec "$@"', "sh"]
    for version, loads in [("1.0", [2]), ("2.0", [2, 3])]:
        (lab.folder / "version.txt").write_text(version)
        lab.run(launched(server=server, workload={"concurrency": loads}))
    assert series_sizes(lab) == [1, 2]
    assert set(wattbench.load(lab.out).selection.cells.engine_version) == {"2.0"}


def test_a_server_in_a_container_of_its_own_is_measured_anew_like_an_endpoint(lab):
    (docker := lab.folder / "docker").write_text('#!/bin/sh\n"$@"')
    docker.chmod(0o755)
    server = custom()
    server["command"].insert(0, str(docker))
    lab.run(launched(server=server))
    assert "as the last run finished" in lab.run(launched(server=server))
