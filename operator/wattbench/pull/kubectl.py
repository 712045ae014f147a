"""The cluster as the user's own kubectl reaches it, with their login, plugins and proxy."""

import json
import shutil
import subprocess
from contextlib import suppress
from typing import Any

from wattbench.api.errors import InputError, TargetError

Object = dict[str, Any]

_TIMEOUT_S = 120  # a login plugin may be waiting for the user


class Kubectl:
    def __init__(self, namespace: str | None, context: str | None) -> None:
        program = shutil.which("kubectl")
        if program is None:
            raise InputError("wattbench reaches the cluster through kubectl, which is not on PATH; install it")
        options = {"namespace": namespace, "context": context}
        self.command = [program, *(f"--{name}={value}" for name, value in options.items() if value)]

    def run(self, *arguments: str, given: Object | None = None) -> str:
        command, text = [*self.command, *arguments], None if given is None else json.dumps(given)
        try:
            done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", timeout=_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise TargetError("PullFailed", f"kubectl {arguments[0]} had no answer in {_TIMEOUT_S} s") from None
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2]
            raise TargetError("PullFailed", f"kubectl {arguments[0]}: {said}")
        return done.stdout

    def serves(self, api: str) -> bool:
        return api in self.run("api-versions").split()

    def may(self, verb: str, kind: str, name: str) -> bool:
        with suppress(TargetError):  # kubectl says no by failing
            return bool(self.run("auth", "can-i", verb, f"{kind}/{name}"))
        return False

    def get(self, kind: str, name: str) -> Object | None:
        text = self.run("get", kind, "--output=json", "--ignore-not-found", "--", name)
        return json.loads(text) if text else None

    def find(self, kind: str, *selectors: str) -> list[Object]:
        items: list[Object] = json.loads(self.run("get", kind, "--output=json", *selectors))["items"]
        return items
