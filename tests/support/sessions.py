"""Questions that tests ask of session logs and model requests."""

from gungnir_loop.diff.invariants import violations


def whole_logs(host):
    """Every log by session id, once each is shown to have its turns, steps and calls closed."""
    logs = {log.header["id"]: log for log in host.logs()}
    broken = {name: faults for name, log in logs.items() if (faults := violations(log))}
    assert not broken, broken
    return logs


def endings(log):
    return [end["reason"]["kind"] for end in log.data("turn/end")]


def results(log):
    """For each tool result its error code, or its text if it has none."""
    return [
        result.get("error", {}).get("code") or text_of(result["message"])
        for result in log.data("tool/result")
    ]


def text_of(message):
    return "".join(block.get("text", "") for block in message["content"])


def pairs_every_call(request):
    """What a provider insists on: each call in the history has exactly one result."""
    contents = [message["content"] for message in request.messages]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
    return calls == [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
