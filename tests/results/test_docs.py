"""docs/results.md lists the columns that exist, and its examples run."""

import re
from pathlib import Path

import duckdb
import pytest

from tests.synthetic import Series
from wattbench.analysis.results import DERIVED
from wattbench.results.schema import SCHEMAS

PAGE = (Path(__file__).parents[2] / "docs/results.md").read_text()


def documented():
    """The columns listed under each heading of the page's last part."""
    found = {}
    for section in PAGE.partition("\n## Tables\n")[2].split("\n### ")[1:]:
        heading, _, body = section.partition("\n")
        found[heading] = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`[^|]+)\|", body, re.MULTILINE)))
    return found


@pytest.mark.parametrize("table", SCHEMAS)
def test_each_column_is_listed_once(table):
    listed = [
        column
        for heading, columns in documented().items()
        if f"`{table}`" in heading or heading.endswith("columns")
        for column in columns
    ]
    assert {column: listed.count(column) for column in SCHEMAS[table].names if listed.count(column) != 1} == {}


def test_no_listed_column_is_made_up():
    for heading, columns in documented().items():
        tables = re.findall(r"`(\w+)`", heading) or SCHEMAS
        assert set(columns) <= {column for table in tables for column in SCHEMAS[table].names}


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    Series(tmp_path / "results/first").cell(100, 40, requests=4)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    assert "2.5" in capsys.readouterr().out
    with duckdb.connect() as database:
        found = [database.sql(query).fetchall() for query in re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)]
    assert [(target, figure) for [(target, *_, figure)] in found] == [
        ("llama.a100", pytest.approx(expected, rel=1e-3)) for expected in (0.4, 2.5, 7.6 / 199)
    ]


def test_each_derived_table_is_listed():
    rows = re.findall(r"^\| (`[^|]+)\|", PAGE.partition("### Derived tables")[2].partition("\n## ")[0], re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(rows))) == sorted(DERIVED)


def test_the_queries_run_on_format_1():
    folder = str(Path(__file__).with_name("format-1"))
    with duckdb.connect() as database:
        queries = re.findall(r"```sql\n(.*?)```", PAGE.replace("results/first", folder), re.DOTALL)
        assert [len(database.sql(query).fetchall()) for query in queries] == [1, 1, 0]  # a workflow has no chunks
