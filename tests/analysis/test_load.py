import shutil
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wattbench
from tests.synthetic import Series
from wattbench.api.errors import InputError
from wattbench.results import layout
from wattbench.results.folders import Folder
from wattbench.results.schema import FORMAT_KEY, FORMAT_VERSION, SCHEMAS
from wattbench.results.store import Store


@pytest.fixture
def series(tmp_path):
    series = Series(tmp_path / "a")
    series.cell(100, 50, requests=2, concurrency=16)
    series.cell(40, 50, requests=2, concurrency=2)
    series.skip(output_tokens=2048)
    series.store.put("quality", "answers", [{"answer": "4"}, {"answer": "4"}])
    series.attempt("Running", attempt_id="x")
    return series


@pytest.fixture
def root(series):
    return series.store.root


def sizes(results):
    return {table: size for table in SCHEMAS if (size := len(getattr(results, table)))}


SIZES = {"cells": 2, "requests": 4, "power": 22, "quality": 2, "skipped": 1, "attempts": 1}


def test_tables_equal_what_plain_pandas_reads_with_cells_in_order_of_load(root):
    results = wattbench.load(root)
    assert sizes(results) == SIZES
    for table in SCHEMAS:
        plain = pd.read_parquet(root / table)
        expected = plain.sort_values("concurrency", ignore_index=True) if table == "cells" else plain
        pd.testing.assert_frame_equal(getattr(results, table), expected)


def test_a_folder_with_no_rows_or_no_such_table_gives_empty_frames(tmp_path):
    Store(tmp_path)
    shutil.rmtree(tmp_path / "power")
    for table, schema in SCHEMAS.items():
        frame = wattbench.load(tmp_path).table(table)
        assert (len(frame), list(frame.columns)) == (0, schema.names)


def test_raw_rows_of_an_uncommitted_measurement_never_appear(series, root):
    before = set((root / "cells").iterdir())
    series.cell(requests=5, concurrency=8)
    (set((root / "cells").iterdir()) - before).pop().unlink()
    assert len(pd.read_parquet(root / "requests")) == 9
    assert sizes(wattbench.load(root)) == SIZES


def test_raw_tables_match_the_cells_read_earlier_while_a_run_goes_on(series, root):
    results = wattbench.load(root)
    cells = set(results.cells["measurement_id"])
    series.cell(requests=5, concurrency=8)
    assert set(results.requests["measurement_id"]) == cells


def test_a_copy_counts_once_and_the_later_copy_of_an_attempt_wins(series, root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    series.attempt("Succeeded", attempt_id="x")
    for folders in ([root, copy, root], [copy, root]):
        results = wattbench.load(folders)
        assert sizes(results) == SIZES
        assert list(results.attempts["outcome"]) == ["Succeeded"]


def test_independent_measurements_of_one_cell_in_two_folders_both_count(root, tmp_path):
    other = Series(tmp_path / "b")
    other.cell(90, requests=1, concurrency=16)
    other.store.put("quality", "answers", [{"answer": "5"}])
    results = wattbench.load([root, tmp_path / "b"])
    assert (len(results.cells), len(results.requests), len(results.quality)) == (3, 5, 3)


def test_a_skipped_cell_that_was_measured_later_is_not_skipped(series, root):
    series.cell(output_tokens=2048)
    assert wattbench.load(root).skipped.empty


def test_a_file_that_vanishes_after_the_listing_is_passed_over(root, monkeypatch):
    stamps = Folder.stamps
    monkeypatch.setattr(Folder, "stamps", lambda *arguments: stamps(*arguments) | {"gone.parquet": (1, 1)})
    assert sizes(wattbench.load(root)) == SIZES


def test_litter_from_desktops_is_ignored(root):
    for name in (".DS_Store", "._s_c1.parquet", "Thumbs.db"):
        (root / "cells" / name).write_text("litter")
    assert sizes(wattbench.load(root)) == SIZES


def test_only_the_tables_and_columns_asked_for_are_read(root):
    for path in (root / "power").iterdir():
        path.write_text("damaged")
    results = wattbench.load(root)
    assert results.table("requests", ["ttft_s", "target"]).shape == (4, 2)
    with pytest.raises(InputError, match=r"power/.*\.parquet cannot be read"):
        _ = results.power
    with pytest.raises(InputError, match="no column ttft"):
        results.table("requests", ["ttft"])


def test_changing_a_frame_does_not_change_the_results(root):
    results = wattbench.load(root)
    cells = results.cells
    cells.loc[:, "output_tokens_per_s"] = 0.0
    assert list(results.cells["output_tokens_per_s"]) == [40, 100]


def test_files_with_fewer_or_more_columns_are_read(root):
    rows = pa.table({"series": ["s"], "measurement_id": ["old"], "future": [1]})
    pq.write_table(rows.replace_schema_metadata({FORMAT_KEY: "1"}), root / "cells" / layout.file_name("s", "c1"))
    assert wattbench.load(root).cells.shape == (3, len(SCHEMAS["cells"]))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [({FORMAT_KEY: str(FORMAT_VERSION + 1)}, "upgrade wattbench"), ({}, "not written by wattbench")],
)
def test_a_file_of_another_format_is_refused_by_name(root, metadata, message):
    pq.write_table(pa.table({"a": [1]}).replace_schema_metadata(metadata), root / "cells" / "odd.parquet")
    with pytest.raises(InputError, match=rf"odd\.parquet .*{message}"):
        _ = wattbench.load(root).cells


def test_a_flipped_bit_in_a_figure_is_noticed(root):
    path = max((root / "cells").iterdir())
    metadata = pq.read_metadata(path).row_group(0)
    chunks = map(metadata.column, range(metadata.num_columns))
    chunk = next(chunk for chunk in chunks if chunk.path_in_schema == "output_tokens_per_s")
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size - 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="cannot be read"):
        _ = wattbench.load(root).cells


def test_urls_and_awkward_folder_names(root, tmp_path):
    moved = root.rename(tmp_path / "my results [1] 100% é")
    for source in (moved, str(moved) + "/", moved.as_uri(), iter([moved])):
        assert sizes(wattbench.load(source)) == SIZES


@pytest.mark.parametrize(
    ("place", "message"),
    [("missing", "does not exist"), (".", "folders in it: a$"), ("a/cells", "the one that holds cells/")],
)
def test_a_wrong_folder_is_told_the_right_one(root, place, message):
    with pytest.raises(InputError, match=message):
        wattbench.load(root.parent / place)


def test_an_error_does_not_repeat_a_key_in_the_url():
    with pytest.raises(InputError, match="nowhere://bucket/run cannot be opened") as caught:
        wattbench.load("nowhere://name:s3cret@bucket/run?token=s3cret")
    assert "s3cret" not in str(caught.value)


def test_importing_the_package_imports_no_table_library_until_it_loads(root):
    code = """import sys, wattbench
assert not {"pandas", "pyarrow"} & set(sys.modules)
assert len(wattbench.load(sys.argv[1]).cells) == 2
"""
    subprocess.run([sys.executable, "-c", code, root], check=True)


def test_a_lone_column_or_measurement_needs_no_list(tmp_path):
    Series(tmp_path).cell(requests=3)
    results = wattbench.load(tmp_path)
    assert results.table("requests", "ttft_s", measurements=results.cells.measurement_id[0]).shape == (3, 1)


def test_a_target_whose_cells_are_all_invalid_is_not_complete(tmp_path):
    series = Series(tmp_path)
    series.cell(valid=False)
    series.attempt("Succeeded")
    results = wattbench.load(tmp_path)
    assert (list(results.targets.state), list(results.failures.reason)) == (["failed"], ["NoValidCells"])
