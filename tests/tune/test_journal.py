"""What is stored of a launch keeps secrets out, and still leads to the next launch."""

import json

import pytest

from tests.tune.test_space import CUSTOM, tuned
from wattbench.api.errors import TargetError
from wattbench.results.store import Store
from wattbench.runner.redaction import Redactor
from wattbench.runner.tune.journal import Journal

URL = "redis://me:Zq9xK7hunter@cache"


def test_a_setting_is_read_back_whatever_the_secrets_are(tmp_path):
    """HF_HUB_DISABLE_IMPLICIT_TOKEN=true makes a secret of `true`."""
    setting = {"--fast": True, "--size": 8192, "--type": "auto", "--cache": URL}
    target = tuned({name: [value] for name, value in setting.items()}, CUSTOM)
    journal = Journal(store := Store(tmp_path), target, Redactor(["true", "8192", "automation-key"]))
    row = {"tune": "t", "launch": 1, "parameters": json.dumps(setting), "loads": '{"r0": [2, 1.8192]}'}
    journal.check()
    journal.put(row | {"variant": json.dumps({"args": [URL]}), "message": URL, "command": [URL]})
    assert journal.get("t", 1)[0].items() >= row.items()
    (stored,) = store.get("launches", "t-1")
    assert "Zq9x" not in str(stored)
    assert json.loads(stored["parameters"])["--cache"] == "redis://me:***@cache"


def test_values_that_differ_only_in_a_secret_are_refused(tmp_path):
    journal = Journal(Store(tmp_path), tuned({"--cache": [URL, URL.replace("Z", "Y")]}, CUSTOM), Redactor())
    with pytest.raises(TargetError, match="--cache differ only in a secret"):
        journal.check()
