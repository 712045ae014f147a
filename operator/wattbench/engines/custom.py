"""Any OpenAI-style server, started by the user's own command. Its arguments are not checked."""

import re

from wattbench.api.errors import InputError
from wattbench.api.serving import Serving
from wattbench.engines import logs
from wattbench.engines.engine import Command, Engine, Request

_CAUSES = [("OutOfMemory", logs.OUT_OF_MEMORY, "Use more devices or memory, a shorter context, or a quantized model.")]


class Custom(Engine):
    needs_weights = False
    causes = _CAUSES

    def check(self, serving: Serving, *, generates: bool) -> Serving:
        line = " ".join([*(serving.accelerator.server.command or []), *serving.args])
        if serving.variant.nodes > 1 and not ("{host}" in line and "{key}" in line):
            raise InputError("nodes: the command must have its server listen on {host} and ask callers for {key}")
        return serving

    def command(self, request: Request) -> Command:
        serving = request.serving
        values = {"{port}": str(request.port), "{model}": request.model, "{devices}": ",".join(request.handles)}
        values |= {"{host}": request.host, "{key}": request.key or ""}
        words = [*(serving.accelerator.server.command or []), *serving.args]
        # Not str.format: other braces, as in JSON, belong to the server.
        argv = [re.sub(r"\{\w+\}", lambda found: values.get(found[0], found[0]), word) for word in words]
        return Command(argv, serving.model.source)


ENGINE = Custom()
