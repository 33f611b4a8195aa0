"""Servers on loopback that hold each request to the rules which a provider documents."""

import base64
import json
import re

import attrs

from gungnir_loop.testing import Reply, ScriptedModel, say


def _require(condition, rule):
    if not condition:
        raise ValueError(rule)


def _only(body, allowed):
    unknown = body.keys() - set(allowed.split())
    _require(not unknown, f"unknown fields: {sorted(unknown)}")


def _anthropic_messages(request, signatures):
    body = request.body
    _only(
        body,
        "model messages max_tokens stream system tools tool_choice thinking output_config "
        "metadata temperature",
    )
    _require(request.headers.get("anthropic-version") == "2023-06-01", "anthropic-version")
    _require(request.raw.count(b'"cache_control"') <= 4, "at most 4 blocks may have cache_control")
    is_older = re.search(r"-4[-.]5", body["model"])
    _require(body["max_tokens"] <= (64_000 if is_older else 128_000), "max_tokens is too large")
    thinking = body.get("thinking", {"type": "disabled"})
    if thinking["type"] == "disabled":
        return
    _require(thinking["type"] == ("enabled" if is_older else "adaptive"), "wrong type of thinking")
    _require(body.get("temperature", 1) == 1, "temperature must be 1 with thinking")
    if is_older:
        _require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens")
    spoken = [each["content"] for each in body["messages"] if each["role"] == "assistant"]
    for first, *_ in spoken:
        _require(first.get("signature") in signatures, "a signed thinking block must come first")


def _responses(request, signatures):
    body = request.body
    _only(
        body,
        "model input stream store tools tool_choice reasoning include max_output_tokens "
        "prompt_cache_key prompt_cache_retention prompt_cache_options",
    )
    _require(len(body.get("prompt_cache_key", "")) <= 64, "prompt_cache_key is too long")
    if body["model"].startswith("gpt-4"):
        _require(not {"reasoning", "include"} & body.keys(), "this model does not reason")
        _require(body.get("max_output_tokens", 0) <= 16_384, "max_output_tokens is too large")
        return
    kinds = [item.get("type") for item in body["input"]]
    for before, item in zip([None, *kinds], body["input"], strict=False):
        if item.get("type") == "reasoning" and not body.get("store", True):
            _require(item.get("encrypted_content") in signatures, "items are not persisted")
        if item.get("type") == "function_call" and "id" in item:
            _require(before in ("reasoning", "function_call"), "a call lacks its reasoning item")


def _gemini(request, signatures):
    body = request.body
    _only(body, "contents systemInstruction tools toolConfig generationConfig")
    thinking = body["generationConfig"].get("thinkingConfig", {})
    _require(not {"thinkingLevel", "thinkingBudget"} <= thinking.keys(), "a level and a budget")
    for content in body["contents"]:
        _require(content["role"] in ("user", "model"), "unknown role")
        calls = [part for part in content["parts"] if "functionCall" in part]
        _require(not calls or calls[0].get("thoughtSignature") in signatures, "thought_signature")


def _chat_completions(request, _signatures):
    called = {call["id"] for each in request.messages for call in each.get("tool_calls", ())}
    answered = {each["tool_call_id"] for each in request.messages if each["role"] == "tool"}
    _require(called == answered, "each tool call needs one result")


_BEARER = ("authorization", "Bearer {}")
# For each: its variables for key and address, the address's path, its key's header, its routes.
_PROVIDERS = {
    "anthropic": (
        *("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "", ("x-api-key", "{}")),
        {"/v1/messages": _anthropic_messages},
    ),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1", _BEARER, {"/v1/responses": _responses}),
    "google": (
        *("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "", ("x-goog-api-key", "{}")),
        {r"/v1beta/models/[\w.-]+:streamGenerateContent": _gemini},
    ),
    "openrouter": (
        *("OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "/api/v1", None),
        {"/api/v1/messages": _anthropic_messages, "/api/v1/chat/completions": _chat_completions},
    ),
    "xai": ("XAI_API_KEY", "XAI_BASE_URL", "/v1", _BEARER, {"/v1/responses": _responses}),
    "groq": (
        *("GROQ_API_KEY", "GROQ_BASE_URL", "", _BEARER),
        {"/openai/v1/chat/completions": _chat_completions},
    ),
    "mistral": (
        *("MISTRAL_API_KEY", "MISTRAL_BASE_URL", "", _BEARER),
        {"/v1/chat/completions": _chat_completions},
    ),
    "azure": (
        *("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_BASE_URL", "/openai/v1", ("api-key", "{}")),
        {"/openai/v1/responses": _responses},
    ),
}


class StrictProvider(ScriptedModel):
    """Answers 400 to a request that breaks a rule, and signs the reasoning of each reply."""

    def __init__(self, name):
        super().__init__()
        self.key, self.refusals, self._signatures = f"made-up-key-of-{name}-0123456789", [], set()
        self._key_variable, self._url_variable, self._path, *self._rules = _PROVIDERS[name]
        self.aside = self._held_to_the_rules(say("A summary."))

    @property
    def env(self):
        return {self._key_variable: self.key, self._url_variable: self.url + self._path}

    @property
    def heard(self):
        """All that has reached it, headers included."""
        every = self.requests + self.asides
        return "\n".join(f"{each.path} {each.headers} {json.dumps(each.body)}" for each in every)

    def script(self, *replies):
        super().script(*map(self._held_to_the_rules, replies))

    def _held_to_the_rules(self, reply):
        def step(request):
            try:
                self._check(request)
            except (ValueError, KeyError) as broken:
                self.refusals.append(repr(broken))
                return Reply(status=400, text=repr(broken))
            signature = base64.b64encode(b"signature %d" % len(self._signatures)).decode()
            self._signatures.add(signature)
            thought = None if request.body.get("model", "").startswith("gpt-4") else "Let me see."
            return attrs.evolve(reply, reasoning=thought, signature=signature)

        return step

    def _check(self, request):
        key_header, routes = self._rules
        path = request.path.partition("?")[0]
        checks = [check for route, check in routes.items() if re.fullmatch(route, path)]
        _require(checks, f"there is no route {path}")
        accepted = [key_header] if key_header else [_BEARER, ("x-api-key", "{}")]
        has_key = any(request.headers.get(name) == form.format(self.key) for name, form in accepted)
        _require(has_key, "the API key is not valid")
        checks[0](request, self._signatures)


NAMES = tuple(_PROVIDERS)
