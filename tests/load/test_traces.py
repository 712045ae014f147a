import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import manifest
from tests.running import endpoint, run_manifest
from wattbench.api.errors import InputError
from wattbench.inputs.arrivals import Arrival, read_trace

FILES = Path(__file__).parent / "files"
HEADER = "time_s;input_tokens;output_tokens\n"
MOONCAKE = '{{"timestamp": {}, "input_length": {}, "output_length": {}, "hash_ids": [1]}}\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "time_s,input_tokens,output_tokens\n0,2000,5\n1.5,30,7\n"),
        ("t.csv", "\ufeffMonday\r\n\r\nOutput Tokens;Time;Input Tokens\r\n7;11,5;30\r\n;;\r\n5,0;10;2000\r\n"),
        ("t.tsv", "time_ms\tisl\tosl\n1700000000000\t2000\t5\n1700000001500\t30\t7\n"),
        (
            "t.csv",
            "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.2500000,2000,5\n2023-11-16 18:15:47.75,30,7",
        ),
        ("t.csv", "time,input,output\n2026-03-01T12:00:00Z,2000,5\n2026-03-01T13:00:01.5+01:00,30,7\n"),
        ("t.jsonl", MOONCAKE.format(0, 2000, 5) + MOONCAKE.format(1500, 30, 7)),
    ],
    ids=["plain", "spreadsheet", "milliseconds", "Azure", "time zones", "Mooncake"],
)
def test_forms_of_one_trace(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_trace(tmp_path / name, block_tokens=0) == [Arrival(0, 2000, 5), Arrival(1.5, 30, 7)]


TWO_REQUESTS = {
    "German.csv": "Time (ms);Input tokens;Output tokens\n0;2.000;5\n1.500;30;7",
    "English.csv": 'time_ms,input,output\n0,"2,000",5\n"1,500",30,7',
    "French.csv": "time [s];input;output\n1\u202f000,25;2 000;5\n1\u202f001,75;30;7",
    "three-decimals.csv": "time_s,input,output\n1.250,2000,5\n2.750,30,7",
    "NumPy.csv": "time_s,input,output\n0.000e+00,2.000e+03,5.000e+00\n1.500e+00,3.000e+01,7.000e+00",
    "Unix-seconds.csv": "timestamp,input,output\n1700000000,2000,5\n1700000001.5,30,7",
    "Unix-milliseconds.csv": "time,input,output\n1700000000000,2000,5\n1700000001500,30,7",
    "Unix-microseconds.csv": "arrival_time,input,output\n1700000000000000,2000,5\n1700000001500000,30,7",
    "log.csv": "timestamp,input,output\n2026/03/01 12:00:00 UTC,2000,5\n2026/03/01 12:00:01.5 UTC,30,7",
    "day-first.csv": "timestamp;input;output\n30.11.2026 23:59:59;2000;5\n01.12.2026 00:00:00,5;30;7",
    "month-first.csv": "timestamp,input,output\n1/2/2026 11:59:59 AM,2000,5\n1/2/2026 12:00:00.5 PM,30,7",
    "duration.csv": "time_s,arrival_ms,input,output\n9,0,2000,5\n2,1500,30,7",
    "both.csv": "timestamp,time_s,input,output\n2026-03-01 12:00,0,2000,5\n2026-03-01 12:00,1.5,30,7",
    "failed-first.csv": HEADER + "0;0;0\n1;2000;5\n2,5;30;7",
    "fractional-Mooncake.jsonl": MOONCAKE.format(0.5, 2000, 5).replace("[1]", "[1, 2, 3, 4]")
    + MOONCAKE.format(1500.5, 30, 7),
}


@pytest.mark.parametrize("name", TWO_REQUESTS)
def test_a_file_shows_its_own_units_and_marks(tmp_path, name):
    (tmp_path / name).write_text(TWO_REQUESTS[name])
    assert read_trace(tmp_path / name, block_tokens=0) == [Arrival(0, 2000, 5), Arrival(1.5, 30, 7)]


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("trace-seconds.jsonl", [0, 1.204, 2.871, 4.519, 6.033]),
        ("trace-thousands.csv", [0, 0.85, 1.25, 12.5]),
        ("trace-decimal-comma.csv", [0, 0.35, 1.25]),
        ("trace-failed-rows.csv", [0, 1, 3]),
    ],
)
def test_traces_that_people_bring(name, times):
    assert [arrival.time_s for arrival in read_trace(FILES / name)] == times


ROWS = st.lists(
    st.tuples(st.integers(0, 10**4) | st.integers(0, 10**8), st.integers(1, 20_000)), min_size=1, max_size=6
)
LOCALES = [(",", ".", ""), ("\t", ".", ","), (";", ",", ""), (";", ",", "."), (";", ",", "\u00a0"), (";", ".", "'")]


@given(
    ROWS,
    st.sampled_from(LOCALES),
    st.sampled_from([("time_s", 1000, ".3f"), ("time_s", 1000, ".9g"), ("time_ms", 1, ".9g")]),
)
def test_a_spreadsheets_trace_is_read_rightly_or_refused(tmp_path_factory, rows, locale, column):
    (separator, decimal, thousands), (name, divisor, form) = locale, column
    marks, rows = str.maketrans({".": decimal, ",": thousands}), sorted(rows)
    cells = [(f"{ms / divisor:,{form}}", f"{tokens:,}", "5") for ms, tokens in rows]
    lines = [(name, "input", "output"), *([cell.translate(marks) for cell in row] for row in cells)]
    path = tmp_path_factory.getbasetemp() / "locale.csv"
    path.write_text("\n".join(map(separator.join, lines)))
    try:
        arrivals = read_trace(path)
    except InputError as error:
        assert " may be " in str(error)
        assert not any(len(time.partition(".")[2]) in (1, 2) for time, _, _ in cells)  # which would show the mark
    else:
        read = [(round(arrival.time_s * 1000), arrival.input_tokens) for arrival in arrivals]
        assert read == [(ms - rows[0][0], tokens) for ms, tokens in rows]


@given(ROWS, st.booleans())
def test_public_traces_keep_their_own_unit(tmp_path_factory, rows, bailian):
    rows = sorted((ms * 2 + 1, tokens) for ms, tokens in rows)  # no whole second
    entries = [
        {"timestamp": ms / 1000 if bailian else ms, "input_length": tokens, "output_length": 5}
        | {"hash_ids": [0] * -(-tokens // (16 if bailian else 512))}
        | ({"chat_id": 1, "parent_chat_id": -1} if bailian else {})
        for ms, tokens in rows
    ]
    path = tmp_path_factory.getbasetemp() / "public.jsonl"
    path.write_text("\n".join(map(json.dumps, entries)))
    assert [round(arrival.time_s * 1000) for arrival in read_trace(path)] == [ms - rows[0][0] for ms, _ in rows]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "holds no requests"),
        ("input;output\n5;5", "line 2: has no time"),
        ("timestamp;input;output\n5;5;5", "line 2: a numeric `timestamp` may be seconds or milliseconds"),
        (HEADER + "01/02/2026 10:00;5;5\n02/02/2026 10:00;5;5", "line 3: .* may start with the day or the month"),
        ("time;input;output\n45246,7609;5;5\n45246,7617;5;5", "line 2: 45246.7609 may be a spreadsheet's date"),
        ("time_s;input_tokens\n0;5", "has no header row with a column output_tokens or"),
        (HEADER + "1,500;5;5", "line 2: the time '1,500' may be 1500 or 1.5"),
        (HEADER + "0;5;5\n1.250;5;5", "line 3: the time '1.250' may be 1250 or 1.25"),
        ("time_s,input,output\n850,5,5\n1.250,5,5", "line 3: the time '1.250' may be 1250 or 1.25"),
        ("time_ms,input,output\n0,5,5\n1.250,5,5", "line 3: the time '1.250' may be 1250 or 1.25"),
        ("time_ms,input,output\n1.70001E+12,5,5", "line 2: the time 1.70001E.12 has lost its last digits"),
        (HEADER + "1700000000000;5;5\n1700000001500;5;5", "line 3: 1700000001500 is too large for a time in seconds"),
        (HEADER + "2026-03-01 12:00:00;5;5\n1772366401;5;5", "line 3: '1772366401' is not a date like the first"),
        (HEADER + "0;5;5\n;5;5", "line 3: has no time"),
        (
            "timestamp,time,input,output\n2026-03-01 12:00:00,2.5,5,5\n2026-03-01 12:10:00,0.8,5,5",
            "'time' and 'timestamp' put the requests in different orders",
        ),
        ("timestamp;input;output;hash_ids\n1.5;40;5;[1, 2, 3]", "may be seconds or milliseconds"),
        ("timestamp;input;output;hash_ids;parent_chat_id\n15;40;5;[1, 2, 3];-1", "may be seconds or milliseconds"),
        (HEADER + "nan;5;5", "line 2: 'nan' is not a time"),
        (HEADER + "0;1.000;5", "line 2: the input length '1.000' may be 1000 or 1;"),
        (HEADER + "0;5;0", "every request has a length of 0"),
        (HEADER + "0;5;-1", "line 2: the output length is '-1'"),
        (HEADER + "0.5;1.024;5", "line 2: the input length '1.024' may be 1024 or 1.024"),
        (HEADER + "0;5;2.5", "line 2: the output length is '2.5'"),
        (HEADER + "0;5;", "line 2: the output length is ''"),
        (HEADER + "0;5;5\n86400000;5;5", "spans 1000.0 days"),
    ],
)
def test_a_bad_trace_names_its_fault(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_trace(tmp_path / "t.csv")


def test_a_run_replays_a_trace_file(serve, tmp_path):
    (tmp_path / "t.csv").write_text(HEADER + "10,4;300;2\n10;20;40\n")
    workload = {"pattern": "Trace", "trace": {"path": "t.csv"}, "concurrency": None, "outputTokens": None}
    run = manifest(workload=workload | {"warmupRequests": 3}, accelerators=endpoint(serve()))
    requests = run_manifest(tmp_path, run)("requests")
    assert requests[["due_s", "prompt_tokens", "generated_tokens"]].round(6).to_numpy().tolist() == [
        [0, 20, 40],
        [0.4, 300, 2],
    ]


def test_hash_ids_that_numpy_cut_short_are_refused(tmp_path):
    (path := tmp_path / "t.csv").write_text("time_s,input,output,hash_ids\n0,32000,5,[0 1 2 ... 1997 1998 1999]\n")
    with pytest.raises(InputError, match="line 2: its hash_ids were cut short"):
        read_trace(path, block_tokens=16)
