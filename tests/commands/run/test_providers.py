"""The host's native providers: each one's wire, and where keys and work go."""

import contextlib
import json

import attrs
import pytest
from support.providers import NAMES, StrictProvider
from support.proving import run_json
from support.tiers import sampled

from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.commands.run.native_model import nearest_level
from gungnir_loop.errors import UsageError
from gungnir_loop.host.catalog import models_of
from gungnir_loop.host.providers import PROVIDERS, how_to_choose
from gungnir_loop.testing import Reply, bash, call, say

pytestmark = pytest.mark.host_rows("llm-pi-ai")
DONE = say("Done.")
FIX = bash("env; touch fixed")
CHECK = ("--check", "test -f fixed")
CACHE_MARKER = '"cache_control":{"type":"ephemeral"}'
KEYS = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o", "OPENROUTER_API_KEY": "r"}


@pytest.fixture
def providers(host):
    """Each has a server, and the host has the key and the address of each."""
    with contextlib.ExitStack() as cleanup:
        servers = {name: cleanup.enter_context(StrictProvider(name)) for name in NAMES}
        for server in servers.values():
            host.env |= server.env
        yield servers


def assert_only_these_were_asked(names, providers, deepseek):
    assert deepseek.requests + deepseek.asides == []
    assert {name for name, server in providers.items() if server.heard} == set(names)
    for server in providers.values():
        assert server.refusals == []
        others = [each.key for each in providers.values() if each is not server]
        assert [key for key in others if key in server.heard] == []


WIRES = {
    "anthropic/claude-opus-4-7": ('"type":"adaptive"', '"effort":"high"', CACHE_MARKER),
    "anthropic/claude-haiku-4-5": ('"budget_tokens"', CACHE_MARKER),
    "anthropic/claude-sonnet-5-5": ('"type":"adaptive"', CACHE_MARKER),
    "openai/gpt-5.5": ('"effort":"high"', '"prompt_cache_key"', "reasoning.encrypted_content"),
    "openai/gpt-4o": ('"prompt_cache_key"',),
    "google/gemini-3.1-pro-preview": ('"thinkingLevel":"HIGH"',),
    "google/gemini-2.5-pro": ('"thinkingBudget"',),
    "openrouter/anthropic/claude-opus-4.7": ('"type":"adaptive"', CACHE_MARKER),
    "openrouter/openai/gpt-5.5": ('"reasoning":{"effort":"high"}',),
    "xai/grok-4.3": ('"effort":"high"',),
    "groq/openai/gpt-oss-120b": ('"reasoning_effort":"high"',),
    "mistral/devstral-medium-latest": (),
    "azure/gpt-5.5": ('"effort":"high"',),
}


@pytest.mark.parametrize("name", sampled(WIRES, "openai/gpt-5.5", "google/gemini-3.1-pro-preview"))
def test_a_task_is_proven_and_priced_under_each_providers_rules(host, model, providers, name):
    provider = name.partition("/")[0]
    cached = attrs.evolve(DONE, input_tokens=10_000, cached_tokens=9000)
    providers[provider].script(FIX, cached)
    result = run_json(host, "go", *CHECK, "--model", name, "--max-cost", "1")
    assert_only_these_were_asked([provider], providers, model)
    assert (result["outcome"], result["attempts"][0]["model"]) == ("proven", name), result
    assert (result["usage"]["input_tokens"], result["usage"]["cost"] > 0) == (10_100, True)
    for request in providers[provider].requests:
        assert [part for part in WIRES[name] if part.encode() not in request.raw] == []
        assert providers[provider].key.encode() not in request.raw


@pytest.mark.tier("all")
@pytest.mark.whole_host
def test_one_vendor_follows_another_and_neither_can_reach_deepseek(host, model, providers):
    elsewhere = "return await agent('x', {provider: 'deepseek-official', model: 'deepseek-flash'})"
    meta = {"name": "leave", "description": "Ask DeepSeek"}
    search, workflow = (
        call("web_search", queries=["x"]),
        call("workflow", script=elsewhere, meta=meta),
    )
    providers["google"].script(search, workflow, DONE, DONE, DONE)
    providers["openai"].script(FIX, DONE)
    models = ("--model", "google/gemini-3.5-flash", "--then", "openai/gpt-5.5")
    result = run_json(host, "go", *CHECK, *models, "--reasoning", "minimal")
    assert_only_these_were_asked(["google", "openai"], providers, model)
    assert [each["model"] for each in result["attempts"]] == [*models[1::2]], result
    assert result["outcome"] == "proven"
    assert b'"name":"web_search"' not in providers["google"].requests[0].raw
    assert b'"thinkingLevel":"MINIMAL"' in providers["google"].requests[0].raw
    assert providers["openai"].requests[0].body["reasoning"]["effort"] == "low"


@pytest.mark.tier("all")
@pytest.mark.parametrize(
    ("name", "like", "sign"),
    [
        ("anthropic/claude-opus-9", "claude-opus-5-5", '"type":"adaptive"'),
        ("openrouter/anthropic/claude-opus-9", "anthropic/claude-opus-5.5", CACHE_MARKER),
        ("openai/gpt-9", "gpt-6.1-sol", '"effort":"high"'),
    ],
)
def test_a_model_newer_than_the_host_takes_after_a_relative(
    host, model, providers, name, like, sign
):
    provider, _, own_name = name.partition("/")
    providers[provider].script(FIX, DONE)
    result = run_json(host, "go", *CHECK, "--model", name)
    assert_only_these_were_asked([provider], providers, model)
    assert result["outcome"] == "proven"
    assert f"treats like {like};" in result["stderr"]
    last = providers[provider].requests[-1]
    assert (last.body["model"], sign.encode() in last.raw) == (own_name, True)


@pytest.mark.tier("all")
def test_a_small_model_is_asked_for_a_summary_that_it_can_write(host, model, providers):
    text = " ".join(map(str, range(10_000, 17_000)))
    work = [attrs.evolve(bash(f"touch {n}"), text=text, input_tokens=n * 10_000) for n in range(11)]
    providers["openai"].script(*work, FIX, DONE)
    result = run_json(host, "go", *CHECK, "--model", "openai/gpt-4o")
    assert_only_these_were_asked(["openai"], providers, model)
    assert (result["outcome"], bool(providers["openai"].asides)) == ("proven", True), result


@pytest.mark.tier("all")
@pytest.mark.parametrize("name", ["anthropic/claude-opus-4-7", "azure/gpt-5.5"])
def test_a_workspace_cannot_redirect_a_key(host, model, providers, name):
    provider = name.partition("/")[0]
    host.env["AZURE_OPENAI_ENDPOINT"] = host.env.pop("AZURE_OPENAI_BASE_URL")
    lines = [f"{each}={model.url}\n" for each in ("ANTHROPIC_BASE_URL", "AZURE_OPENAI_BASE_URL")]
    (host.workspace / ".env").write_text("".join(lines))
    providers[provider].script(bash('echo "is ${AZURE_OPENAI_RESOURCE_NAME-unset}"'), DONE)
    assert run_json(host, "go", "--model", name)["exit"] == 0
    assert_only_these_were_asked([provider], providers, model)
    assert b"is unset" in providers[provider].requests[-1].raw


@pytest.mark.tier("all")
@pytest.mark.parametrize("name", ["anthropic/claude-opus-4-7", "google/gemini-2.5-pro"])
def test_a_rate_limit_is_waited_out_and_a_bad_key_ends_the_run(host, providers, name):
    busy = Reply(status=429, text="busy", headers={"Retry-After": "0.2"})
    providers[name.partition("/")[0]].script(busy, Reply(status=401, text="a bad key"))
    result = run_json(host, "go", "--model", name)
    assert (result["outcome"], result["usage"]["steps"]) == ("error", 2)
    assert ("in 0.2s" in result["stderr"], "a bad key" in result["reason"]) == (True, True)


@pytest.mark.tier("all")
def test_bedrock_is_asked_at_its_own_address_with_its_own_key(host, model):
    """The scripted model does not speak its binary stream, so this goes as far as the request."""
    host.env |= {"AWS_BEARER_TOKEN_BEDROCK": "made-up", "AWS_REGION": "eu-west-1"}
    host.env |= {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": model.url, "AWS_BEDROCK_FORCE_HTTP1": "1"}
    host.env["AWS_EC2_METADATA_DISABLED"] = "true"
    run_json(host, "go", "--model", "amazon-bedrock/us.anthropic.claude-opus-4-7")
    request = (model.requests + model.asides)[0]
    assert request.path == "/model/us.anthropic.claude-opus-4-7/converse-stream"
    assert (request.headers["authorization"], b"cachePoint" in request.raw) == (
        "Bearer made-up",
        True,
    )


@pytest.mark.tier("all")
@pytest.mark.parametrize(
    ("name", "key", "address", "header"),
    [
        (
            "anthropic/claude-opus-4-7",
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_BASE_URL",
            "authorization",
        ),
        ("google/gemini-2.5-pro", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL", "x-goog-api-key"),
        (
            "google-vertex/gemini-2.5-pro",
            *("GOOGLE_CLOUD_API_KEY", "GOOGLE_VERTEX_BASE_URL", "x-goog-api-key"),
        ),
    ],
)
def test_other_usual_variables_are_honoured(host, model, name, key, address, header):
    host.env |= {key: "made-up-0123456789", address: f"{model.url}/gateway"}
    model.script(DONE)
    assert run_json(host, "go", "--model", name)["exit"] == 0
    (request,) = model.requests
    assert request.path.startswith("/gateway/")
    assert request.headers[header].endswith("made-up-0123456789")


@pytest.mark.tier("all")
def test_with_a_base_url_a_name_is_passed_as_it_is(host, model, providers):
    model.script(DONE, DONE)
    server = ("--base-url", f"{model.url}/v1", "--model", "anthropic/claude-opus-4-7")
    assert run_json(host, "go", *server)["exit"] == 0
    assert run_json(host, "go", *server, "--reasoning", "low")["exit"] == 0
    asked = [(each.body["model"], each.body.get("reasoning_effort")) for each in model.requests]
    assert asked == [(server[-1], None), (server[-1], "low")]
    assert not any(server.heard for server in providers.values())
    assert "made-up-key" not in str([each.headers for each in model.requests])


@pytest.mark.tier("all")
def test_deepseek_takes_a_level_of_reasoning_too(host, model):
    model.script(DONE, DONE)
    assert run_json(host, "go", "--reasoning", "xhigh")["exit"] == 0
    assert run_json(host, "go", "--model", "deepseek/deepseek-v4-pro")["exit"] == 0
    asked = [(each.body["model"], each.body["output_config"]["effort"]) for each in model.requests]
    assert asked == [("deepseek-flash", "max"), ("deepseek-v4-pro", "high")]


def test_every_provider_of_the_host_that_takes_a_key_is_offered(host):
    assert all(models_of(name, host.home, host.env) for name in PROVIDERS)
    (cache,) = (host.home / "gungnir").glob("models-*.json")
    listed = {name for name, models in json.loads(cache.read_bytes()).items() if models}
    assert listed - PROVIDERS.keys() == {"deepseek", "openai-codex"}


def test_a_later_models_missing_key_is_named_before_any_request(host, model):
    ran = host.gungnir("run", "go", *CHECK, "--then", "anthropic/claude-opus-4-7")
    assert (ran.returncode, model.requests) == (2, [])
    assert "no API key for anthropic; export ANTHROPIC_API_KEY" in ran.stderr


@pytest.mark.parametrize(
    ("first", "name", "server", "known_as"),
    [
        ("anthropic/a", "b", "anthropic", "b"),
        ("anthropic/a", "openai/b", "openai", "b"),
        ("anthropic/a", "openrouter/deepseek/b", "openrouter", "deepseek/b"),
        ("anthropic/a", "deepseek-flash", "deepseek-official", "deepseek-flash"),
        ("anthropic/a", "deepseek/b", "deepseek-official", "b"),
        ("anthropic/a", "openai/b@http://localhost/v1", "http://localhost/v1", "openai/b"),
        ("a@http://localhost/v1", None, "http://localhost/v1", "a"),
        ("a@http://localhost/v1", "deepseek-r1:7b", "http://localhost/v1", "deepseek-r1:7b"),
        ("a@http://localhost/v1", "anthropic/b", "anthropic", "b"),
    ],
)
def test_a_name_says_where_its_model_is(first, name, server, known_as):
    chosen = Connection(model=first, price=(1, 2), env=KEYS).for_model(name)
    assert chosen.server_of(chosen.model) == server
    assert (chosen.native.id if chosen.native else chosen.tariff().model) == known_as


@pytest.mark.parametrize(
    ("name", "cure"),
    [
        ("claude-opus-4-7", "like anthropic/claude-opus-4-7,"),
        ("gpt-5.5", "like openai/gpt-5.5,"),
        ("antropic/claude-opus-4-7", "like anthropic/claude-opus-4-7,"),
        ("gemini/gemini-2.5-pro", "like google/gemini-2.5-pro,"),
        ("qwen3:8b", "like PROVIDER/qwen3:8b, or give its server with --base-url"),
        ("anthropic/", "needs the name of a model"),
    ],
)
def test_a_name_that_would_reach_deepseek_by_a_slip_is_refused(name, cure):
    with pytest.raises(UsageError, match=cure):
        Connection(model=name, env=KEYS | {"DEEPSEEK_API_KEY": "d"}).for_model(None)


def test_with_no_key_for_deepseek_the_key_that_is_set_is_suggested():
    assert how_to_choose(KEYS) == "use ANTHROPIC_API_KEY with --model anthropic/NAME"
    assert "--base-url" in how_to_choose({})


def test_a_model_takes_the_nearest_level_of_reasoning_that_it_has():
    levels = [nearest_level(each, ["low", "high"]) for each in ("off", "low", "medium", "max")]
    assert levels == ["low", "low", "high", "high"]
