"""Files that are damaged or missing never pass for whole ones."""

import random
import shutil
from pathlib import Path

import pytest

import wattbench
from tests.results.writing import commit, exactly, read_plainly
from tests.synthetic import Series
from wattbench import load
from wattbench.analysis.terminal import summary
from wattbench.api.errors import InputError
from wattbench.results import layout
from wattbench.results.schema import SCHEMAS
from wattbench.results.store import Store


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


@pytest.fixture
def root(tmp_path):
    series = Series(tmp_path / "out")
    series.cell(100, 50, requests=2, raw={"server_metrics": [{"running": 1}]})
    series.workflow([("answer", 1.0, 10)])
    series.answers("User", ["yes", "no"], expected="yes")
    series.skip(output_tokens=2048)
    series.store.put("launches", "t-1", [{"launch": 1}])
    series.attempt()
    return series.store.root


@pytest.mark.parametrize("table", SCHEMAS)
def test_every_flipped_bit_is_caught(root, table):
    path = max((root / table).iterdir(), key=lambda path: path.name != layout.COLUMNS_FILE)
    content = path.read_bytes()
    seeded = random.Random(0).sample(range(8 * len(content)), 300)
    own = 8 * content.rfind(b"wattbench.crc32")
    for bit in (*seeded, *range(max(own, 0), own + 8 * 24)):
        with pytest.raises(InputError, match="cannot be read"):
            layout.decode(flipped(content, bit), path.name)
    path.write_bytes(flipped(content, seeded[0]))
    with pytest.raises(InputError, match=path.name):
        wattbench.load(root).table(table)


def test_every_flipped_bit_of_a_pin_is_caught(tmp_path):
    store = Store(tmp_path)
    store.pin("download", lambda: "61.5")
    (path,) = (tmp_path / "state").iterdir()
    content = path.read_bytes()
    for bit in range(8 * len(content)):
        path.write_bytes(flipped(content, bit))
        with pytest.raises(InputError, match=path.name):
            store.pinned("download")


def test_a_pin_of_format_1_still_holds(tmp_path):
    store = Store(tmp_path)
    (tmp_path / "state/pin_a_ca978112ca1bbdca.txt").write_text("old")
    assert store.pin("a", lambda: "new") == "old"


@pytest.mark.parametrize("table", ["requests", "power", "spans", "server_metrics"])
def test_a_folder_that_lacks_a_raw_file_is_partial_and_gives_no_short_table(root, table, tmp_path):
    whole = shutil.copytree(root, tmp_path / "whole")
    (path := next((root / table).glob("*_*"))).unlink()
    results = wattbench.load(root)
    assert list(results.targets.state) == ["partial"]
    assert path.name in results.findings.set_index("flag").finding["FilesMissing"]
    with pytest.raises(InputError, match=f"{path.name} is missing"):
        results.export(tmp_path / "table.csv", table)
    for folders in ([root, whole], [whole, root]):
        both = wattbench.load(folders)
        assert (list(both.targets.state), len(both.table(table))) == (
            ["complete"],
            len(wattbench.load(whole).table(table)),
        )


def test_the_summary_of_a_folder_without_its_readings_says_so(root, capsys):
    shutil.rmtree(root / "power")
    with pytest.warns(UserWarning, match="is missing"):
        print(summary.render(load([root])))
    assert "FilesMissing in 1 cell" in capsys.readouterr().out


@pytest.mark.parametrize("table", [None, "requests", "power", "spans"])
def test_a_folder_of_format_1_is_complete_only_with_its_raw_files(tmp_path, table):
    copy = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy")
    if table:
        shutil.rmtree(copy / table)
    assert list(wattbench.load(copy).targets.state) == ["partial" if table else "complete"]


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(flipped(path.read_bytes(), 99))])
def test_a_cell_with_a_broken_raw_file_is_set_aside_and_can_be_committed_again(tmp_path, harm):
    store = Store(tmp_path)
    commit(store, "broken")
    commit(store, "whole", "c2")
    harm(next((tmp_path / "power").glob("*broken*")))
    assert (store.set_aside_broken("s"), list(store.committed("s"))) == (1, ["c2"])
    assert (commit(store, "again"), store.set_aside_broken("s")) == ("again", 0)
    assert read_plainly(tmp_path) == exactly("again", "whole")
    assert (tmp_path / "broken/cells_s_c1_broken.parquet").exists()
