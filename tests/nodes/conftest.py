from contextlib import ExitStack, closing

import pytest

from tests.nodes.pods import Pods


@pytest.fixture
def pods_of(tmp_path):
    with ExitStack() as stack:
        yield lambda manifest: stack.enter_context(closing(Pods(tmp_path, manifest)))
