import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import manifest
from tests.load.loading import bodies
from tests.running import endpoint, run_manifest
from wattbench.api.errors import InputError
from wattbench.inputs.files import digest
from wattbench.inputs.questions import Question, builtin_questions, read_questions

FILES = Path(__file__).parent / "files"
MAMMAL, ANIMALS = "Which is a mammal?", ["trout", "otter", "wasp", "heron"]
ASKED = f"{MAMMAL}\nA. trout\nB. otter\nC. wasp\nD. heron\nReply with the letter of the right option:"

# By method and expected answer: the answers that are right, and those that are wrong.
MARKS = {
    ("exact", "Paris"): (["paris", " **Paris.**\n", "<think>Lyon?</think>Paris"], ["Paris, France", ""]),
    ("exact", ".5"): ([".5"], ["5"]),
    ("exact", "!"): (["!"], ["", "."]),
    ("contains", "4"): (["It is 4.", "(4)", "pages 3-4", "- 4"], ["42", "4.5", "1,4", "-4", "is \u22124", "4th"]),
    ("contains", "51.0"): (["It is 51.", "51.0"], ["51.5", "510"]),
    ("contains", "1234"): (["It is 1,234."], ["1,234.5", "11,234"]),
    ("contains", "New York"): (["in new\nyork.1"], ["New Yorker", "<think>New York, or perhaps"]),
    ("contains", "caf"): ([], ["caf\u00e9"]),
    ("contains", "l'\u00e9t\u00e9"): (["C'est l\u2019e\u0301te\u0301"], ["l'ete"]),
    ("contains", "東京"): (["首都は東京です"], ["京都"]),
    ("contains", "C++"): (["Use C++."], ["Use C."]),
    ("choice", "B"): (
        [
            "B",
            "(b)",
            "b. Mars",
            "I think B",
            "I\u2019d say B",
            "A planet, so B",
            "Not A. The answer is B",
            r"\boxed{B}",
        ],
        ["A", "Both", "C, not B", ""],
    ),
    ("choice", "a"): (["A is right", "The answer is A because B sinks", "Option A seems best"], ["A cat sat"]),
    ("number", "1234.5"): (["1,234.50", "2 + 2 make $1234.5.", "Answer: 1234.5, after 3 steps"], ["1234", "none"]),
    ("number", "-3"): (["\u22123", "#### -3.0"], ["3", "5-3"]),
    ("number", "10000000001"): (["10,000,000,001"], ["10000000000"]),
}


@pytest.mark.parametrize(("method", "expected"), MARKS)
def test_marking(method, expected):
    right, wrong = MARKS[method, expected]
    assert list(filter(Question("?", expected, method).is_correct, right + wrong)) == right


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", 'question,expected,method\n"Two, doubled?",4,number\nCapital?,Oslo,\n'),
        ("q.csv", "\ufeffMy quiz\r\n\r\nPrompt;Answer;Match\r\nTwo, doubled?;4;NUMBER\r\n;;\r\nCapital?; Oslo ;\r\n"),
        (
            "q.jsonl",
            '{"question": "Two, doubled?", "answer": 4, "method": "number"}\n{"input": "Capital?", "label": "Oslo"}',
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_questions(tmp_path / name) == [
        Question("Two, doubled?", "4", "number"),
        Question("Capital?", "Oslo", "contains"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("", "holds 0 questions"),
        ("Why?;;exact", "line 2: needs a question"),
        ("Why?;x;regex", "line 2: the method 'regex' is not known"),
        ("Why?;1,234;number", "line 2: '1,234' is not a plain number"),
        ("Why?;12 kg;number", "line 2: '12 kg' is not a plain number"),
        ("Why?;Mars;choice", "line 2: 'Mars' is not a choice"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, row, message):
    (tmp_path / "q.csv").write_text(f"question;expected;method\n{row}\n")
    with pytest.raises(InputError, match=message):
        read_questions(tmp_path / "q.csv")


@pytest.fixture
def read(tmp_path):
    def read(*entries):
        """Lines of a CSV file, or objects of a JSON Lines file."""
        is_csv = isinstance(entries[0], str)
        path = tmp_path / ("q.csv" if is_csv else "q.jsonl")
        path.write_text("\n".join(entries if is_csv else map(json.dumps, entries)))
        return read_questions(path)

    return read


def test_the_context_and_the_options_are_sent():
    assert read_questions(FILES / "questions-context.csv") == [
        Question("The depot is in Lima.\n\nWhere is the depot?", "Lima", "contains")
    ]
    assert read_questions(FILES / "questions-options.csv") == [Question(ASKED, "B", "choice")]


@pytest.mark.parametrize(
    "entries",
    [
        ["Question;Option A;Option B;Option C;Option D;Answer", f"{MAMMAL};trout;otter;wasp;heron;(b)"],
        ["question,choice1,choice2,choice3,choice4,answer", f"{MAMMAL},trout,otter,wasp,heron,Otter"],
        ["question,option_0,option_1,option_2,option_3,answer", f"{MAMMAL},trout,otter,wasp,heron,B. otter"],
        ["question;choices;answer", f"{MAMMAL};{json.dumps(ANIMALS)};B"],
        [{"question": MAMMAL, "options": dict(zip("abcd", ANIMALS, strict=True)), "answer": "b"}],
        [{"question": MAMMAL, "choices": {"text": ANIMALS, "label": list("1234")}, "answerKey": "2"}],
        [{"question": MAMMAL, "choices": ANIMALS, "answer": place} for place in (1, 0)],
        [{"question": MAMMAL, "choices": ANIMALS, "answer": place} for place in (2, 4)],
    ],
    ids=["spreadsheet", "text", "from option 0", "list in a cell", "object", "ARC", "MMLU", "from 1"],
)
def test_forms_of_one_choice(read, entries):
    assert read(*entries)[0] == Question(ASKED, "B", "choice")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"question": "?", "choices": ANIMALS, "answer": 1}], "may be the option's place from 0 or its place from 1"),
        ([{"question": "?", "choices": [4, 0], "answer": 0}], "may be the option's text or its place from 0"),
        (["question,A,B,answer", "?,x,y,A", "?,x,y,C"], "line 3: the answer 'C' is none of its options"),
        (["question,opa,opb,answer", "Which?,x,y,A"], "every answer is a letter, but no options were found"),
        (["question,choices,answer", "?,['x' 'y'],A"], "its options are not a JSON list"),
        ([{"question": "?", "choices": list(range(11)), "answer": "A"}], "at most ten texts"),
        ([{"question": "?", "choices": ANIMALS, "answer": ["A", "B"]}], "several right options"),
        ([{"question": "?", "context": {"title": "x"}, "answer": "y"}], "'context' must be text"),
    ],
)
def test_a_question_that_cannot_be_asked_whole_is_refused(read, entries, message):
    with pytest.raises(InputError, match=message):
        read(*entries)


@given(st.lists(st.tuples(st.permutations(ANIMALS), st.integers(0, 3)), min_size=1, max_size=5), st.integers(0, 3))
def test_the_right_option_is_found_or_the_file_refused(tmp_path_factory, rows, form):
    answers = [["ABCD"[place], options[place], place, place + 1][form] for options, place in rows]
    entries = [
        {"question": "?", "choices": row[0], "answer": answer} for row, answer in zip(rows, answers, strict=True)
    ]
    path = tmp_path_factory.getbasetemp() / "choices.json"
    path.write_text(json.dumps(entries))
    if set(answers) <= {1, 2, 3}:
        with pytest.raises(InputError, match="place from 0 or its place from 1"):
            read_questions(path)
    else:
        assert [question.expected for question in read_questions(path)] == ["ABCD"[place] for _, place in rows]


def test_an_article_is_not_the_choice_a(read):
    [question] = read("question,answer", "Which swims? A) trout B) wasp,A")
    assert list(filter(question.is_correct, ["A", "B, as it is a wasp"])) == ["A"]


def test_any_of_several_answers_is_right(read):
    entries = [{"context": "c", "question": "q", "answers": {"text": texts}} for texts in (["Lima", "Peru"], [])]
    [question] = read(*entries)
    assert list(filter(question.is_correct, ["In Lima", "In Peru", "In Oslo"])) == ["In Lima", "In Peru"]


def test_a_worked_solution_is_marked_by_its_result(read):
    assert read({"question": "q", "answer": "2 * 600 = 1200\n#### 1,200"}) == [Question("q", "1200", "number")]


def test_every_part_of_a_task_is_sent_and_its_number_is_not(read):
    assert read("input,instruction,target", "2 and 3,Add.,5")[0].text == "Add.\n\n2 and 3"
    assert read("question,prompt,answer", "Q1,Where?,Lima")[0].text == "Where?"


def test_stored_answers_to_the_built_in_questions_stay_comparable():
    assert digest(builtin_questions()) == "b1e485fac05c5c36"


def test_a_run_asks_each_kind_as_it_stands_and_marks_it(serve, tmp_path):
    url = serve("--answers", "continue")  # it counts on, or repeats what followed the last word before
    rows = ["say yes say,yes,exact", "say no say,yes,exact", "from 7,8,contains", "pick C pick,c,choice", "1,3,number"]
    (tmp_path / "q.csv").write_text("\n".join(["question,expected,method", *rows]))
    quality = {"questions": {"path": "q.csv"}, "maxOutputTokens": 1}
    answers = run_manifest(tmp_path, manifest(accelerators=endpoint(url), quality=quality))("quality")
    assert list(answers.answer) == [" yes", " no", " 8,", " C", " 2,"]
    assert list(answers.correct) == [True, False, True, True, False]
    asked = next(body for body in bodies(url) if body["prompt"] == "say yes say")
    assert not asked.keys() & {"ignore_eos", "min_tokens"}


@pytest.mark.parametrize("answers", [["Ann", "Anne"], [1969, 1970]])
def test_answers_that_pandas_wrote_as_text_are_refused(tmp_path, answers):
    (path := tmp_path / "q.csv").write_text(f'question,answers\nWhich was it?,"{answers}"\n')
    with pytest.raises(InputError, match="line 2: 'answers' is a list written as text"):
        read_questions(path)
