"""The table reader on Parquet, and on JSON lists that are too large to copy."""

import json
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattbench.api.errors import InputError
from wattbench.inputs import parquet_rows
from wattbench.inputs.arrivals import read_trace
from wattbench.inputs.prompt_files import read_prompts
from wattbench.inputs.questions import read_questions
from wattbench.inputs.records import MAX_ENTRY, Table


@pytest.fixture
def parquet(tmp_path):
    def write(columns, **options):
        pq.write_table(pa.table(columns), tmp_path / "t.parquet", **options)
        return tmp_path / "t.parquet"

    return write


def values(path, *names):
    return [row.values for row in Table(path, {names[0]: ()}, dict.fromkeys(names[1:], ()))]


TEXT = st.text("ab é\n\"'", max_size=6)
TURN = st.dictionaries(st.sampled_from(["role", "content", "from", "value"]), TEXT, min_size=1)
ROW = st.fixed_dictionaries(
    {
        "text": st.none() | TEXT,
        "turns": st.lists(TURN, max_size=3),
        "ids": st.lists(st.integers(0, 2**62), max_size=3),
        "body": st.fixed_dictionaries({"n": st.none() | st.integers(0, 9), "other": TEXT}),
    }
)


@settings(max_examples=40)
@given(st.lists(ROW, min_size=1, max_size=6), st.integers(1, 4), st.sampled_from([None, 2]))
def test_a_table_reads_alike_in_parquet_a_json_list_and_json_lines(tmp_path_factory, rows, group, indent):
    folder = tmp_path_factory.getbasetemp()
    pq.write_table(pa.Table.from_pylist(rows), folder / "t.parquet", row_group_size=group)
    (folder / "t.json").write_text(json.dumps({"data": rows} if group % 2 else rows, indent=indent), "utf-8-sig")
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    expected = [
        {"turns": row["turns"], "ids": row["ids"]}
        | ({"text": row["text"]} if (row["text"] or "").strip() else {})
        | ({} if row["body"]["n"] is None else {"body.n": row["body"]["n"]})
        for row in rows
    ]
    for suffix in ("parquet", "json", "jsonl"):
        assert values(folder / f"t.{suffix}", "text", "turns", "ids", "body.n") == expected


def test_prompts_come_from_a_list_of_structs_and_other_columns_are_named(parquet):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi there"}]
    turns = [[{"from": "human", "value": "Name a river."}], messages, None]
    kind = pa.list_(pa.struct(dict.fromkeys(["role", "content", "from", "value"], pa.string())))
    notes = []
    prompts = read_prompts(parquet({"image": [b"\xff"] * 3, "Conversations": pa.array(turns, kind)}), notes.append)
    assert [prompt.messages for prompt in prompts] == [[{"role": "user", "content": "Name a river."}], messages]
    assert notes == ["read from 'Conversations'; not from 'image'", "left out 1 row with no prompt"]


@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.string_view(), pa.binary(), pa.dictionary(pa.int8(), pa.string())], ids=str
)
def test_text_of_any_arrow_type_is_text(parquet, kind):
    column = pa.array(["Où est-il ?", None, "Sing a song."]).cast(kind)
    assert [prompt.text for prompt in read_prompts(parquet({"prompt": column}))] == ["Où est-il ?", "Sing a song."]


def test_questions_take_their_options_from_a_struct_or_a_map(parquet):
    struct = pa.array([{"text": ["trout", "whale"], "label": ["1", "2"]}])
    mapping = pa.array([[("A", "trout"), ("B", "whale")]], pa.map_(pa.string(), pa.string()))
    for choices, answer in ((struct, "2"), (mapping, "B")):
        [question] = read_questions(
            parquet({"question": ["Which is a mammal?"], "choices": choices, "answer": [answer]})
        )
        assert (question.text.splitlines()[1:3], question.expected) == (["A. trout", "B. whale"], "B")


CLOCK_CHANGE = pd.to_datetime(["2026-10-25 00:59:59.900000001", "2026-10-25 01:00:00.250000001"])


@pytest.mark.parametrize(
    "times",
    [CLOCK_CHANGE, CLOCK_CHANGE.tz_localize("UTC").tz_convert("Europe/Paris"), [Decimal("1.250"), Decimal("1.600")]],
    ids=["nanoseconds", "zoned", "decimal"],
)
def test_a_traces_typed_times_keep_their_meaning(parquet, times):
    trace = read_trace(parquet({"time": times, "input_tokens": [5, 6], "output_tokens": [1, 2]}))
    assert [arrival.time_s for arrival in trace] == pytest.approx([0, 0.35], abs=1e-5)


def test_a_duration_is_not_taken_for_a_number_of_seconds(parquet):
    with pytest.raises(InputError, match=r"row 1: .* is not a time"):
        read_trace(parquet({"time": [timedelta(milliseconds=5)], "input_tokens": [5], "output_tokens": [1]}))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"utterance": ["Hi"]}, "has no column prompt or .*; rename one of 'utterance'"),
        ({"prompt": ["Hi"], "Prompt": ["Ho"]}, "two columns are named prompt"),
        ({"prompt": [b"caf\xe9"]}, "cannot be read as Parquet .*UTF8"),
        ({"prompt": [None] * 200 + [1.5]}, "row 201: a prompt must be text"),
        ({"prompt": pa.array([], pa.string())}, "holds no prompts"),
    ],
)
def test_a_doubtful_parquet_file_is_refused_with_the_cause(parquet, columns, message):
    with pytest.raises(InputError, match=message):
        read_prompts(parquet(columns))


def test_limits_hold_for_what_a_parquet_file_unpacks_to(parquet, monkeypatch):
    with pytest.raises(InputError, match="row 2: is over the limit of 16,777,216"):
        read_prompts(parquet({"prompt": ["Hi", "x" * (MAX_ENTRY + 1)]}))
    monkeypatch.setattr(parquet_rows, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="unpacked, it is over the limit"):
        read_prompts(parquet({"prompt": ["Sing. " * 100] * 200}))


@settings(max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255), st.booleans())
def test_a_damaged_parquet_file_is_read_or_refused_but_never_crashes(tmp_path_factory, where, byte, cut):
    path = tmp_path_factory.getbasetemp() / "damaged.parquet"
    pq.write_table(pa.table({"messages": [[{"role": "user", "content": "Hi there"}]] * 3}), path)
    data = path.read_bytes()
    at = int(where * len(data))
    path.write_bytes(data[:at] if cut else data[:at] + bytes([byte]) + data[at + 1 :])
    try:
        assert len(values(path, "messages")) <= 3 and not cut
    except InputError as error:
        assert str(error).startswith(str(path))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may keep the pages")
def test_a_large_json_list_is_not_held_in_memory(tmp_path):
    (tmp_path / "large.json").write_text(json.dumps([{"prompt": "word " * 2000}] * 4000))
    script = """
import pathlib, psutil
from wattbench.inputs.records import Table
process = psutil.Process()
before = process.memory_info().rss
rows = enumerate(Table(pathlib.Path("large.json"), {"prompt": ()}))
print(max(process.memory_info().rss - before for number, _ in rows if number % 100 == 0))
"""
    grown = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    assert int(grown) < 15e6  # of 40 MB


def test_a_fault_deep_in_a_large_list_is_given_its_line(tmp_path):
    (tmp_path / "p.json").write_text("[\n" + f'"{"x" * 1000}",\n' * 5000 + '"a" "b"]')
    with pytest.raises(InputError, match="line 5002: JSON is malformed"):
        read_prompts(tmp_path / "p.json")


def test_nanoseconds_in_a_parquet_file_need_no_pandas(parquet, serve, wattbench):
    message = pa.struct({"role": pa.string(), "content": pa.string(), "at": pa.timestamp("ns")})
    path = parquet({"messages": pa.array([[{"role": "user", "content": "Hi", "at": 1_234_567}]], pa.list_(message))})
    short = ["--concurrency", 1, "--output-tokens", 2, "--duration", 0, "--repeats", 1]
    done = wattbench("measure", serve(), "--api", "Chat", "--prompts", path, *short)
    assert "1 measured" in done.stdout or "NoValidCells" in done.stderr, done.stderr
