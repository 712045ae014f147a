"""How each hosted API checks a request and words its reply.

None was recorded from the real service. Each names the references that it was written from.
"""

from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

KEY = "sk-7fq2Lm9xVb41Zt0w"
ESSAY, REMARK, WORD = 24, 6, 2  # tokens in a reply that ends by itself


@dataclass
class Call:
    target: str
    headers: dict
    body: dict
    at: float
    status: int = 200
    prompt: int = 0
    thought: int = 0  # tokens that are made first, and never sent
    shown: int = 0
    finish: str = "stop"
    first: float | None = None  # when its first and last text was sent
    last: float | None = None

    @property
    def text(self):
        return " ".join(message["content"] for message in self.body["messages"])

    @property
    def generated(self):
        return self.thought + self.shown

    @property
    def usage(self):
        total = self.prompt + self.generated
        return {"prompt_tokens": self.prompt, "completion_tokens": self.generated, "total_tokens": total}

    @property
    def wants_usage(self):
        return self.body.get("stream_options", {}).get("include_usage")


def chunk(finish=None, **delta):
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def error(message):
    return {"error": {"message": message, "type": "invalid_request_error"}}


class Lenient:
    """What the dialects share: OpenAI's stream, from a server that passes over the fields that it does not know."""

    path, models = "/v1/chat/completions", "/v1/models"
    forces = False

    def __init__(self, thought=0):
        self.thought = thought

    def refusal(self, call):
        """A status and a body, or None."""
        return

    def events(self, call):
        """Each event, after the number of tokens that are made before it is sent."""
        yield 0, chunk(role="assistant", content="")
        for made in range(call.thought + 1, call.generated + 1):
            yield made, chunk(content=" word")
        yield call.generated, chunk(call.finish)
        if call.wants_usage:
            yield call.generated, {"choices": [], "usage": self.usage(call)}

    def usage(self, call):
        return call.usage


class OpenAi(Lenient):
    """The fields are those of types/chat/completion_create_params.py in openai/openai-python, which is generated from
    OpenAI's OpenAPI document."""

    fields = {
        *("model", "messages", "max_tokens", "max_completion_tokens", "stream", "stream_options", "temperature"),
        *("top_p", "n", "stop", "seed", "user", "metadata", "store", "reasoning_effort", "service_tier"),
    }

    def is_authorised(self, call):
        return call.headers.get("authorization") == f"Bearer {KEY}"

    def refusal(self, call):
        if not self.is_authorised(call):
            return 401, error("Incorrect API key provided")
        options = {f"stream_options.{name}" for name in call.body.get("stream_options", ())}
        if unknown := (call.body.keys() | options) - self.fields - {"stream_options.include_usage"}:
            return 400, error(f"Unknown parameter: '{min(unknown)}'.")
        return None

    def usage(self, call):
        read, written = {"cached_tokens": 0}, {"reasoning_tokens": call.thought}
        return call.usage | {"prompt_tokens_details": read, "completion_tokens_details": written}


class OpenAiReasoning(OpenAi):
    """The same file says that these refuse max_tokens, and that reasoning counts toward max_completion_tokens. The
    messages are those that users quote, as in decolua/9router issue 560."""

    def refusal(self, call):
        if refused := super().refusal(call):
            return refused
        if "max_tokens" in call.body:
            instead = "Use 'max_completion_tokens' instead."
            return 400, error(f"Unsupported parameter: 'max_tokens' is not supported with this model. {instead}")
        if call.body.get("temperature", 1) != 1:
            return 400, error("Unsupported value: 'temperature' does not support 0 with this model.")
        if call.body["max_completion_tokens"] == 1:
            return 400, error("Could not finish the message because max_tokens or model output limit was reached.")
        return None


class Azure(OpenAi):
    """The paths and the query are from learn.microsoft.com/azure/ai-services/openai/reference and docs/azure.md in
    openai/openai-node. The first chunk is as llama-stack's integration tests recorded it."""

    models = None

    def __init__(self, root):
        super().__init__()
        self.path = f"{root}/chat/completions"

    def is_authorised(self, call):
        return call.headers.get("api-key") == KEY

    def refusal(self, call):
        if "/deployments/" in self.path and "api-version" not in parse_qs(urlsplit(call.target).query):
            return 404, {"error": {"code": "404", "message": "Resource not found"}}
        return super().refusal(call)

    def events(self, call):
        filtered = [{"prompt_index": 0, "content_filter_results": {}}]
        yield 0, {"id": "", "object": "", "model": "", "choices": [], "usage": None, "prompt_filter_results": filtered}
        for made, event in super().events(call):
            yield made, event | {"choices": [choice | {"content_filter_results": {}} for choice in event["choices"]]}


class Gemini(OpenAi):
    """The path is from ai.google.dev/gemini-api/docs/openai. The rest is as users report it: usage in every chunk
    (ogx-ai/ogx issue 5122), thoughts counted in the total alone (mozilla-ai/any-llm pull 1291), and errors in a list.
    """

    path, models = "/v1beta/openai/chat/completions", "/v1beta/openai/models"
    AT_ONCE = 4

    def refusal(self, call):
        if not (refused := super().refusal(call)):
            return None
        message = f"Invalid JSON payload received. {refused[1]['error']['message']} Cannot find field."
        return 400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]

    def events(self, call):
        for shown in [*range(self.AT_ONCE, call.shown, self.AT_ONCE), call.shown]:
            text = " word" * ((shown - 1) % self.AT_ONCE + 1) if shown else None
            event = chunk(call.finish if shown == call.shown else None, role="assistant", content=text)
            usage = call.usage | {"completion_tokens": shown, "total_tokens": call.prompt + call.thought + shown}
            yield call.thought + shown, event | ({"usage": usage} if call.wants_usage else {})


class Anthropic(Lenient):
    """From docs.anthropic.com/en/api/openai-sdk: fields that it does not support are ignored, stream_options is
    supported, and thinking is not returned."""

    def refusal(self, call):
        return None if call.headers.get("authorization") == f"Bearer {KEY}" else (401, error("Invalid API key"))

    def events(self, call):
        for made, event in super().events(call):
            yield made, chunk(role="assistant") if event == chunk(role="assistant", content="") else event


class UsageInLastChunk(Lenient):
    def events(self, call):
        yield 0, chunk(role="assistant", content="")
        for made in range(1, call.shown):
            yield made, chunk(content=" word")
        yield call.shown, chunk(call.finish, content=" word") | {"usage": call.usage}


class Mistral(UsageInLastChunk):
    """From openapi.yaml in mistralai/platform-docs-public. ChatCompletionRequest allows no other field, and has neither
    stream_options nor max_completion_tokens. A CompletionChunk may have the usage."""

    fields = {"model", "messages", "temperature", "top_p", "max_tokens", "stream", "stop", "random_seed", "safe_prompt"}

    def refusal(self, call):
        detail = [
            {"type": "extra_forbidden", "loc": ["body", name], "msg": "Extra inputs are not permitted", "input": value}
            for name, value in call.body.items()
            if name not in self.fields
        ]
        return (422, {"object": "error", "message": {"detail": detail}}) if detail else None


class Tgi(Lenient):
    """From ChatRequest in router/src/lib.rs, and router/src/chat.rs, in huggingface/text-generation-inference. Unknown
    fields are ignored, every chunk has the role, and the token that ends a reply is counted but has no text."""

    def events(self, call):
        for made in range(1, call.shown + 1):
            finish = call.finish if made == call.shown else None
            yield made, chunk(finish, role="assistant", content="" if finish == "stop" else " word")
        if call.wants_usage:
            yield call.shown, {"choices": [], "usage": call.usage}


class OpenVino(Lenient):
    """From docs/model_server_rest_api_chat.md in openvinotoolkit/model_server: it has ignore_eos and include_usage."""

    path, models = "/v3/chat/completions", "/v3/models"
    forces = True
