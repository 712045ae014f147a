"""Asks the installed engine whether it takes a tune's parameters, without launching it.

The engine gets the variant's command with every value added, and then a flag that none has. So its own parser reads
them all, says what it refuses, and exits before it loads anything. Unlike its help, that knows hidden flags too.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from wattbench.api.errors import TargetError
from wattbench.engines.engine import Request
from wattbench.engines.launch import launch
from wattbench.plan import Target
from wattbench.runner.serve.group import ProcessGroup

_NO_SUCH_FLAG = "--wattbench-only-checks-these-flags"
_NO_SUCH_MODEL = "/dev/null/model"  # should a wrapper drop that flag
_MOST_S = 120  # vLLM imports torch before it reads its flags
_UNKNOWN = r"(unrecognized arguments|invalid argument|No such option):? (\S+ )*?'?{}(?![-\w])"
_BAD_VALUE = (
    r"""(error: argument (\S+/)?|error while handling argument "|Invalid value for '){}(/\S+)?["']?:"""
    r"(?! not allowed with).*"  # two that exclude each other need never be tried together
)


def rehearse(target: Target) -> None:
    """Raises TargetError only if the engine names a parameter as at fault. Anything else is left to the launches."""
    tune, engine = target.variant.tune, target.engine
    if not (tune and tune.parameters and engine.needs_weights) or engine.compiles:  # a Custom one may ignore flags
        return
    given = {name: words for name in tune.parameters if (words := target.space.words(name))}
    said = _answer(target, [word for words in given.values() for word in words]) if given else ""
    for name, (flag, *_) in given.items():
        if is_unknown(flag, said):
            raise TargetError("BadArgument", f"the server does not know {flag}; give tune.parameters without {name}")
        if found := re.search(_BAD_VALUE.format(_spelled(flag)), said):
            raise TargetError("BadArgument", f"the server refuses a value of {name} in tune.parameters: {found[0]}")


def is_unknown(flag: str, said: str) -> bool:
    return bool(re.search(_UNKNOWN.format(_spelled(flag)), said))


def _spelled(flag: str) -> str:
    """Engines take underscores for dashes, and answer with dashes."""
    return re.sub("[-_]", "[-_]", flag)


def _answer(target: Target, words: Iterable[str]) -> str:
    command = launch(Request(target, _NO_SUCH_MODEL, 0, [], api=target.workload.api))
    env = {**os.environ, **dict.fromkeys(target.step_keys), **command.env}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        with ProcessGroup() as group, suppress(OSError, subprocess.TimeoutExpired):
            argv = [*command.argv, *words, _NO_SUCH_FLAG]
            group.start(argv, {k: v for k, v in env.items() if v is not None}, output.fileno()).wait(_MOST_S)
        output.seek(0)
        return output.read()
