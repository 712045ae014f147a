import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattbench.api.errors import InputError
from wattbench.inputs import records
from wattbench.inputs.prompt_files import builtin_prompts, read_prompts

FILES = Path(__file__).parent / "files"
A, B = "Hello, wörld; how are you?", 'Say "hi"'
QA, QB = f'"{A}"', '"Say ""hi"""'


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def chat(*turns):
    return [{"role": role, "content": content} for role, content in turns]


def share(*turns):
    return {"id": "x", "conversations": [{"from": who, "value": value} for who, value in turns]}


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_prompts(tmp_path / name)

    return read


SAME = {
    "plain.txt": f"{A}\n{B}",
    "windows.TXT": f"\ufeff{A} \r\n\r\n{B}\r\n",
    "plain.csv": f"prompt\n{QA}\n{QB}\n",
    "unquoted.csv": f"prompt\n{A}\n{B}\n",
    "excel.csv": f"\ufeffID;Prompt \r\n1;{QA}\r\n;\r\n2;{QB}\r\n",
    "separator-line.csv": f"sep=;\nid;prompt\n1;{QA}\n2;{QB}\n",
    "title.csv": f"Prompts,\n,\nid,prompt\n1,{QA}\n2,{QB}\n",
    "title-one-column.csv": f"Prompts\n\nprompt\n{QA}\n{QB}\n",
    "pandas.csv": f",text,kind\n0,{QA},prompt\n1,{QB},question\n",
    "spaced.csv": f"id, question\r1, {QA}\r2, {QB}\r",
    "joined.csv": f"\ufeffid,prompt\n1,{QA}\n\ufeffid,prompt\n2,{QB}\n",
    "fenced.csv": f"```csv\nprompt\n{QA}\n{QB}\n```\n",
    "old-mac.jsonl": lines(A, B).replace("\n", "\r"),
    "tabs.tsv": f"prompt\tnote\n{A}\n{B}\tx\n",
    "plain.jsonl": lines({"prompt": A, "id": 1}, {"Prompt": B}) + "\n",
    "strings.jsonl": lines(A, B),
    "lines.json": "\ufeff" + lines({"text": A}, {"text": B}).replace("\n", "\r\n"),
    "strings.json": json.dumps([A, B], indent=2),
    "wrapped.json": json.dumps({"version": 1, "prompts": [A, {"prompt": B}]}),
    "turns.jsonl": lines({"turns": [A, "And then?"]}, {"turns": [B]}),
    "openai.jsonl": lines(
        {"messages": chat(("user", A), ("assistant", "Well."))},
        {"messages": chat(("user", [{"type": "text", "text": B}]))},
    ),
    "user-id.csv": f"user,message\nu1,{QA}\nu2,{QB}\n",
    "user-name.csv": f"User;Text\nAda Lovelace;{QA}\nalan@example.org;{QB}\n",
    "user-turn.csv": f"user,assistant,text\n{QA},Well.,all of it\n{QB},Hi.,all of it\n",
    "two-ids.csv": f"conversation,user,content\nc-17,ada,{QA}\nc-18,alan,{QB}\n",
    "numbered.jsonl": lines({"question": 1, "text": A}, {"question": 2, "text": B}),
    "request-log.jsonl": lines({"user": "ada", "input": A}, {"input": B}),
    "batch.jsonl": lines(
        {"custom_id": "1", "body": {"user": "ada", "prompt": A}},
        {"custom_id": "2", "body": {"input": chat(("user", [{"type": "input_text", "text": B}]))}},
    ),
    "sharegpt.json": json.dumps(
        [share(("human", A), ("gpt", "Well."), ("human", "Good.")), share(), share(("gpt", "cut off"), ("human", B))]
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_prompts(read, name):
    assert [prompt.messages for prompt in read(name, SAME[name])] == [chat(("user", A)), chat(("user", B))]


def test_a_chat_keeps_its_history(read):
    messages = chat(("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes?"), ("user", A))
    (prompt,) = read("p.jsonl", lines({"messages": messages}))
    assert (prompt.messages, prompt.text) == (messages, f"Be brief.\n\nHi\n\nYes?\n\n{A}")


def test_system_and_input_columns_are_part_of_the_prompt(read):
    first, second = read("p.csv", "System Prompt,instruction,input,output\nBe brief.,Add.,1 2,3\n,Sing.,,La\n")
    assert first.messages == chat(("system", "Be brief."), ("user", "Add.\n\n1 2"))
    assert second.messages == chat(("user", "Sing."))


def test_an_input_and_a_context_are_both_sent(read):
    assert read("p.csv", "context,input,instruction\nc,b,a\n")[0].text == "a\n\nb\n\nc"


def test_a_batch_keeps_its_system_message(read):
    expected = [chat(("system", "Be brief."), ("user", f"Name {n} rivers.")) for n in (1, 2, 3)]
    assert [prompt.messages for prompt in read_prompts(FILES / "prompts-batch.jsonl")] == expected
    responses = read("p.jsonl", lines({"body": {"instructions": "Be brief.", "input": "Name 1 rivers."}}))
    assert responses[0].messages == expected[0]


def test_a_column_of_users_is_not_sent():
    texts = [prompt.text for prompt in read_prompts(FILES / "prompts-user-column.csv")]
    assert texts == ["How do I reset my password?", "Where is my order?"]


def test_short_prompts_keep_their_column(read):
    assert [prompt.text for prompt in read("p.csv", "query,text\nshoes,All about shoes.\n")] == ["shoes"]
    assert [prompt.text for prompt in read("p.csv", "id,user\n1,Hello\n")] == ["Hello"]


@given(st.permutations(["user", "conversation", "message", "id"]), st.lists(st.integers(0, 10**9), min_size=1))
def test_ids_are_never_sent_in_any_order_of_columns(tmp_path_factory, names, ids):
    rows = [{"user": f"u{n}", "conversation": f"{n:032x}", "message": f"Where is order {n}?", "id": n} for n in ids]
    path = tmp_path_factory.getbasetemp() / "ids.jsonl"
    path.write_text(lines(*({name: row[name] for name in names} for row in rows)))
    assert [prompt.text for prompt in read_prompts(path)] == [row["message"] for row in rows]


def test_only_a_newline_ends_a_line(read):
    assert read("p.txt", "a\u2028b\x0cc\n")[0].text == "a\u2028b\x0cc"
    assert read("p.jsonl", '"a\u2028b"\n"c"')[0].text == "a\u2028b"


def test_a_prompt_may_be_longer_than_csvs_default_limit(read):
    assert len(read("p.csv", "id,prompt\n1," + "x" * 1_000_000)[0].text) == 1_000_000


BAD = {
    "headless.csv": (f"{QA}\n{QB}\n", "has no header row with a column prompt"),
    "who.csv": ("user,utterance\nada,Where is it?\n", "such as 'ada'; of it and 'utterance', rename the one"),
    "spilled.csv": ("id,prompt\n1,fine\n2,one, two\n", "line 3: has 3 cells under a header of 2"),
    "spare.csv": ("prompt,\nfine,\none, two,\n", "line 3: has 3 cells under a header of 1"),
    "quotes.csv": ('prompt\n"Hi" she said\n', "line 2: text follows a closing quote"),
    "ids.json": ("[101, 7592]", "entry 1: is a number"),
    "wide.jsonl": (lines(A).encode("utf-16"), "not UTF-8"),
    "unclosed.csv": ('id,prompt\n1,"one\n2,two\n', "line 2: unexpected end of data"),
    "twice.csv": ("prompt,Prompt\na,b\n", "two columns are named prompt"),
    "latin.csv": ("prompt\nok\ncafé\n".encode("cp1252"), "line 3: is not UTF-8"),
    "wide.txt": ("hello".encode("utf-16"), "not UTF-8"),
    "json.txt": (lines({"prompt": A}), "save the file as .jsonl"),
    "empty.txt": ("\n \n", "holds no prompts"),
    "sheet.xlsx": ("PK", "save it as .txt, .csv"),
    "cut.jsonl": (lines(A) + '{"prompt": "b', "line 2: Input data was truncated"),
    "turns.csv": ("turns\n\"['One', 'Two']\"\n", "line 2: 'turns' is a list written as text"),
    "fenced.jsonl": ('```json\n"a"\n```\n', "line 1: JSON is malformed: invalid character at '```json'"),
    "cut.json": ('[\n"a",\n"b" "c"]', "line 3: JSON is malformed"),
    "keyless.jsonl": (lines({"prompt": A}, {"body": B}), "line 2: must be an object with the key prompt"),
    "number.json": ('[{"prompt": 7}]', "entry 1: a prompt must be text"),
    "columns.json": ('{"prompt": ["a", "b"]}', "give each prompt an entry of its own"),
    "image.jsonl": (lines({"messages": chat(("user", [{"type": "image_url"}]))}), "leave out images"),
    "tool.jsonl": (lines({"messages": chat(("tool", "4"))}), "a turn's role is 'tool'"),
    "deep.json": ("[" * 1_000_000, "nested too deeply"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_doubtful_file_is_refused_with_the_cause(read, name):
    content, message = BAD[name]
    with pytest.raises(InputError, match=name) as raised:
        read(name, content)
    assert message in str(raised.value)


def test_limits_are_enforced(read, tmp_path, monkeypatch):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(records.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1024 MiB"):
        read_prompts(tmp_path / "huge.txt")
    monkeypatch.setattr(records, "MAX_RECORDS", 2)
    with pytest.raises(InputError, match="limit of 2 records"):
        read("p.txt", "a\nb\nc\n")


@pytest.mark.parametrize(
    ("name", "form"), [("p.txt", "{}"), ("p.csv", "{}"), ("p.jsonl", '""\n{}'), ("p.json", '["{}"]')]
)
def test_an_endless_line_is_refused(read, name, form):
    with pytest.raises(InputError, match="limit of 16,777,216 characters"):
        read(name, form.format("a," * (records.MAX_ENTRY // 2 + 1)))


TEXTS = st.lists(st.text("ab ,;|\t\"'\né=", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5)


@given(TEXTS, st.sampled_from(",;\t|"), st.booleans(), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path_factory, texts, delimiter, numbered, quoting):
    saved = io.StringIO()
    rows = [[number, text][not numbered :] for number, text in enumerate(["prompt", *texts])]
    csv.writer(saved, delimiter=delimiter, quoting=quoting).writerows(rows)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(saved.getvalue().encode())
    assert [prompt.text for prompt in read_prompts(path)] == texts


def test_several_columns_are_found_by_their_aliases(tmp_path):
    (tmp_path / "t.csv").write_text("Exported today\nOutput-Length;TIME\n7;0.5\n\n8;\n")
    found = records.Table(tmp_path / "t.csv", {"at": ["time"], "out": ["output_length"]}, {"id": ["id"]})
    assert [(row.place, row.values) for row in found] == [
        ("line 3", {"at": "0.5", "out": "7"}),
        ("line 5", {"out": "8"}),
    ]


def test_the_built_in_prompts_are_twenty_of_varied_length():
    texts = [prompt.text for prompt in builtin_prompts()]
    assert len({text[:12] for text in texts}) == len(texts) == 20
    assert min(map(len, texts)) < 30 < 1000 < max(map(len, texts)) < 1300
