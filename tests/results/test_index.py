"""The index saves opening files, and never changes what a folder holds."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wattbench
from tests.fakes.bucket import bucket
from tests.results.test_durability import before_step, die, was_killed
from tests.results.writing import commit, exactly, hidden_files, read_plainly
from tests.synthetic import Series
from wattbench.api.errors import InputError
from wattbench.pull.mirror import mirror
from wattbench.results import index, layout
from wattbench.results.folders import Folder
from wattbench.results.schema import SCHEMAS
from wattbench.results.store import Store


@pytest.fixture
def series(tmp_path):
    series = Series(tmp_path / "out")
    for users in (1, 2, 3):
        series.cell(100, 50, requests=1, concurrency=users)
    series.answers("User", ["yes", "no"], expected="yes")
    series.skip(output_tokens=2048)
    series.attempt()
    index.update(series.store.root, least=1)
    return series


@pytest.fixture
def root(series):
    return series.store.root


def opened(root):
    return sum(index.read(Folder(root), table).opened for table in index.TABLES)


def assert_as_in_the_files(root):
    with tempfile.TemporaryDirectory() as folder:
        bare = shutil.copytree(root, Path(folder, "bare"), ignore=shutil.ignore_patterns("index"))
        for table in index.TABLES:
            ours, theirs = (wattbench.load(each).table(table) for each in (root, bare))
            pd.testing.assert_frame_equal(*(each.drop(columns="findings", errors="ignore") for each in (ours, theirs)))


def uploaded(root):
    """A copy whose files have new times."""
    return shutil.copytree(root, root.with_name("copy"), copy_function=shutil.copyfile)


def loaded(root):
    results = wattbench.load(root)
    return {table: sorted(results.table(table)["measurement_id"]) for table in ("cells", "requests", "power")}


def test_an_attempt_that_ends_saves_readers_its_files(tmp_path):
    series = Series(tmp_path)
    for users in range(index.WORTH_WRITING):
        series.cell(concurrency=users + 1)
    series.attempt("Running", attempt_id="x")
    assert opened(tmp_path) == index.WORTH_WRITING + 1
    series.attempt("Succeeded", attempt_id="x")
    assert opened(tmp_path) == 1


def test_only_files_that_came_after_the_index_are_opened(series, root):
    assert (opened(root), opened(uploaded(root))) == (0, 0)
    series.cell(concurrency=4)
    assert opened(root) == 1
    assert_as_in_the_files(root)


def test_a_search_for_parquet_files_finds_no_row_twice(root):
    assert {path.parent.name for path in root.rglob("*.parquet")} == set(SCHEMAS)


def test_a_cell_that_is_deleted_is_gone_and_leaves_the_next_index(series, root):
    max((root / "cells").iterdir()).unlink()
    assert list(wattbench.load(root).cells.concurrency) == [1, 2]
    series.attempt()
    assert len(pd.read_parquet(root / "index/cells.idx")) == 2


@pytest.mark.parametrize("without", [(), ("requests", "power")])
def test_a_cell_that_was_measured_again_is_seen_in_a_copy_too(series, root, without):
    max((root / "power").iterdir()).unlink()
    assert series.store.set_aside_broken(series.columns["series"]) == 1
    series.cell(777, 50, requests=1, concurrency=3)
    copy = uploaded(root)
    for table in without:
        shutil.rmtree(copy / table)
    for folder in (root, copy):
        assert list(wattbench.load(folder).cells.output_tokens_per_s) == [100, 100, 777]


def test_a_running_attempt_is_never_taken_from_the_index(series, root):
    series.attempt("Running", attempt_id="x", cells_measured=1)
    index.update(root, least=1)
    series.attempt("Running", attempt_id="x", cells_measured=2)
    assert wattbench.load(uploaded(root)).attempts.cells_measured.iloc[-1] == 2


def test_a_file_that_was_written_over_is_still_refused(root):
    path = max((root / "cells").iterdir())
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(InputError, match=path.name):
        _ = wattbench.load(root).cells


@pytest.mark.parametrize("harm", [lambda content: content[:100], lambda content: content.replace(b"PAR1", b"PAR2", 1)])
def test_a_damaged_index_is_passed_over_and_mended(root, harm):
    path = root / "index/cells.idx"
    path.write_bytes(harm(path.read_bytes()))
    assert (opened(root), len(wattbench.load(root).cells)) == (3, 3)
    index.update(root, least=1)
    assert opened(root) == 0


def test_an_older_version_keeps_the_columns_that_it_does_not_know(root, monkeypatch):
    shutil.rmtree(root / "index")
    with monkeypatch.context() as patch:
        patch.setitem(SCHEMAS, "cells", SCHEMAS["cells"].remove(SCHEMAS["cells"].get_field_index("energy_j")))
        index.update(root, least=1)
    assert (opened(root), list(wattbench.load(root).cells.energy_j)) == (0, [500] * 3)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_the_command_indexes_a_folder_of_any_format(wattbench, tmp_path, name):
    copy = shutil.copytree(Path(__file__).with_name(name), tmp_path / name)
    assert (wattbench("index", copy).returncode, opened(copy)) == (0, 0)
    assert_as_in_the_files(copy)


def test_a_pull_brings_the_index(root, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    mirror([], str(root), tmp_path / "laptop")
    assert opened(tmp_path / "laptop") == 0


def test_an_index_that_cannot_be_written_fails_no_attempt(series, root):
    shutil.rmtree(root / "index")
    (root / "index").touch()
    for users in range(index.WORTH_WRITING):
        series.cell(concurrency=users + 4)
    series.attempt()
    assert list(wattbench.load(root).targets.state) == ["complete"]


def index_until_killed(root, step):
    with before_step(step, die):
        index.update(root, least=1)


def test_a_writer_killed_at_any_step_of_indexing_changes_no_row(tmp_path):
    store, made = Store(tmp_path), []
    for step in itertools.count():
        made.append(commit(store, f"m{step}", f"c{step}"))
        killed = was_killed(index_until_killed, tmp_path, step)
        assert loaded(tmp_path) == read_plainly(tmp_path) == exactly(*made)
        if not killed:
            break
    assert (step > 3, opened(tmp_path)) == (True, 0)


def test_a_rival_that_commits_and_indexes_at_any_step_loses_no_row(tmp_path):
    store, made = Store(tmp_path), []

    def rival():
        made.append(commit(store, f"rival{step}", f"r{step}"))
        index.update(tmp_path, least=1)

    for step in itertools.count():
        made.append(commit(store, f"m{step}", f"c{step}"))
        with before_step(step, rival) as reached:
            index.update(tmp_path, least=1)
        assert (loaded(tmp_path), hidden_files(tmp_path)) == (exactly(*made), [])
        if not reached:
            break
    assert step > 3


_STEPS = st.tuples(st.sampled_from(["commit", "commit", "index", "delete", "break", "touch"]), st.sampled_from("ab"))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(_STEPS, min_size=4, max_size=12))
def test_after_any_history_the_cells_are_those_that_plain_pandas_reads(steps):
    with tempfile.TemporaryDirectory() as folder:
        store, root = Store(folder), Path(folder)
        for number, (step, key) in enumerate([("commit", "a"), ("index", ""), *steps]):
            if step == "commit":
                commit(store, f"m{number:02}", key)
            elif step == "index":
                index.update(root, least=1)
            elif step == "delete":
                (root / "cells" / layout.file_name("s", key)).unlink(missing_ok=True)
            elif step == "break":
                for path in root.glob(f"power/s_{key}_*"):
                    path.unlink()
                store.set_aside_broken("s")
            else:
                for path in root.rglob("*"):
                    os.utime(path)
        assert sorted(wattbench.load(root).cells.measurement_id) == read_plainly(root)["cells"]


def test_an_object_store_is_asked_no_more_for_many_cells_than_for_few(series, root):
    asked = []
    for more in (0, 40):
        for users in range(more):
            series.cell(100, 50, requests=1, concurrency=users + 4)
        series.attempt()
        with bucket(root) as server:
            pd.testing.assert_frame_equal(wattbench.load(server.url).cells, wattbench.load(root).cells)
        asked.append(server.counts)
    assert asked[0] == asked[1]
    assert asked[0]["GET"] == 1
