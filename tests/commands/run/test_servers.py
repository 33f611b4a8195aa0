"""OpenAI-compatible servers: their sizes and habits, and where keys and queries go."""

import json
import re
import socket
import time

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.proving import run_json

import gungnir_loop
from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.commands.run.servers import usable_sizes
from gungnir_loop.errors import UsageError
from gungnir_loop.host.overlays import QUIET_REQUESTS
from gungnir_loop.testing import Reply, bash, call, say

DONE = say("Done.")
VLLM = {
    "/v1/models": {
        "data": [{"id": "other", "max_model_len": 9}, {"id": "tiny", "max_model_len": 32000}]
    }
}
LLAMA_CPP = {
    "/v1/models": {"data": [{"id": "a.gguf", "owned_by": "llamacpp"}]},
    "/props?model=tiny": {"default_generation_settings": {"n_ctx": 16384}},
}
OLLAMA = {"/v1/models": {"data": [{"id": "tiny", "owned_by": "library"}]}}
# Node's own five minutes of patience, made short enough to test.
IMPATIENT = """
    export function apply() {
      new Headers() // loads the HTTP client
      const key = Symbol.for('undici.globalDispatcher.1')
      globalThis[key] = new globalThis[key].constructor({ headersTimeout: 1, bodyTimeout: 1 })
    }
"""


def local(model, **options):
    return Connection(base_url=f"{model.url}/v1/", model="tiny", env={}, **options)


@pytest.mark.parametrize(
    ("pages", "options", "sizes"),
    [
        (VLLM, {}, (32000, 4000)),
        (LLAMA_CPP, {}, (16384, 2048)),
        (LLAMA_CPP, {"context": 20000, "max_output": 5000}, (20000, 5000)),
        (OLLAMA, {}, (131072, 8192)),
        ({}, {}, (131072, 8192)),
        ({"/v1/models": {"data": [7, {"id": "tiny", "max_model_len": None}]}}, {}, (131072, 8192)),
    ],
)
def test_the_server_is_asked_for_its_context(model, pages, options, sizes):
    model.pages.update(pages)
    assert local(model, **options).sizes == sizes


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"context": 8192}, r"8,192 tokens \(--context\) is too small.*works is 12,000"),
        ({"max_output": 16000}, r"16,384 tokens \(as the server states\).*works is 27,000"),
        ({"context": "32k"}, "--context takes a number"),
        ({"max_output": 0}, "--max-output takes a number"),
        ({"context": 32000, "base_url": None}, "give that too"),
    ],
)
def test_sizes_that_cannot_work_are_refused(model, host, options, complaint):
    model.pages.update(LLAMA_CPP)
    options = {"base_url": f"{model.url}/v1", "model": "tiny"} | options
    with pytest.raises(UsageError, match=complaint):
        gungnir_loop.run("go", cwd=host.workspace, env=host.env, **options)
    assert model.requests == []


@given(st.integers(1, 9000), st.none() | st.integers(1, 10**7))
def test_the_least_context_that_is_named_works(context, output):
    with pytest.raises(UsageError) as refusal:
        usable_sizes(context, output, "")
    least = int(re.findall("[0-9,]+", str(refusal.value))[-1].replace(",", ""))
    assert usable_sizes(least, output, "").compaction()["config"]["retainRatio"] > 0


def test_a_hosted_server_keeps_the_hosts_timeout():
    hosted = Connection(base_url="https://example.invalid/v1", model="m", context=32000, env={})
    assert "DSH_GUNGNIR_SILENCE_MS" not in hosted.environment()


@pytest.mark.host_rows("llm-pi-ai")
def test_a_small_strict_server_that_wants_the_newer_field_serves_a_long_task(host, model):
    work = iter([*(bash(f"seq {n}000 {n}900") for n in range(1, 13)), bash("touch fixed"), DONE])
    allowed = []

    def strict(answer):
        def step(request):
            if "max_tokens" in request.body:
                return Reply(status=400, text="Unsupported. Use 'max_completion_tokens' instead.")
            read = len(request.raw) // 4
            allowed.append(request.body["max_completion_tokens"])
            assert read + allowed[-1] <= 16_000
            return attrs.evolve(answer(), input_tokens=read)

        return step

    model.otherwise, model.aside = strict(work.__next__), strict(lambda: say("A summary."))
    server = ("--base-url", f"{model.url}/v1", "--model", "tiny", "--context", "16000")
    result = run_json(host, "go", "--check", "test -f fixed", *server, "--max-output", "1500")
    assert (result["outcome"], result["usage"]["steps"]) == ("proven", 15), result
    assert (set(allowed), len(model.asides) > 0) == ({1500}, True)
    assert "cut the prompt" not in result["stderr"]


@pytest.mark.whole_host
def test_a_slow_server_that_cuts_prompts_and_a_model_that_would_search(host, model):
    (host.root / "impatient.mjs").write_text(IMPATIENT)
    patch = host.patch({"insert": [{"id": "impatient", "name": str(host.root / "impatient.mjs")}]})

    def slow(_):
        time.sleep(2)  # Node's timers for this are a second coarse
        return attrs.evolve(call("web_search", queries=["private"]), input_tokens=4096)

    busy = Reply(status=429, text="busy", headers={"Retry-After": "0.2"})
    model.script(slow, busy, Reply(status=400))
    server = ("--base-url", f"{model.url}/v1", "--model", "tiny", "--max-output", "4000")
    result = run_json(host, "go", *server, "--patch", str(patch))
    assert [request.path for request in model.requests + model.asides] == [
        "/v1/chat/completions"
    ] * 3
    assert re.findall(r"retry +(in \S+: \d+)?", result["stderr"]) == ["in 0.2s: 429"]
    assert b"web_search" not in model.requests[0].raw
    assert result["stderr"].count("OLLAMA_CONTEXT_LENGTH") == 1
    assert result["stderr"].endswith(f"To go on: gungnir run --resume {result['session']}\n")
    assert int(local(model).environment()["DSH_GUNGNIR_SILENCE_MS"]) > 20 * 86_400_000


@pytest.mark.host_rows("llm-pi-ai")
def test_a_server_that_refuses_the_first_connection_is_not_waited_for(host):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        result = run_json(host, "go", "--base-url", url, "--model", "tiny")
    assert (result["exit"], result["usage"]["steps"]) == (1, 1)
    assert "ECONNREFUSED" in result["reason"]
    assert "Is a server running" in result["stderr"]


def test_a_key_that_dsh_has_stored_is_found_unless_one_is_exported(host, model):
    assert Connection(env=host.env).layers(host.root) == [QUIET_REQUESTS]
    store = host.home / ".credentials.yaml"
    store.write_text(json.dumps({"version": 1, "refs": {"DEEPSEEK_API_KEY": "made-up"}}))
    store.chmod(0o600)
    del host.env["DEEPSEEK_API_KEY"]
    model.script(DONE)
    assert run_json(host, "go")["exit"] == 0
    assert model.requests[0].headers["x-api-key"] == "made-up"
