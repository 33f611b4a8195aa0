"""What one scenario left behind under one driver."""

from pathlib import Path
from typing import Any

import attrs

from gungnir_loop.diff.scenario import ScenarioReply
from gungnir_loop.host.session_log import SessionLog
from gungnir_loop.testing import Reply, Request


@attrs.frozen
class ObservedEvent:
    """One event as the plugin in the host saw it."""

    event: str
    fields: dict[str, Any]
    logged: bool = False


@attrs.define
class Recording:
    """One driver's side of a scenario. It also answers for the scripted model."""

    root: Path
    answers: list[ScenarioReply]  # those that nobody has asked for yet
    logs: list[SessionLog] = attrs.field(factory=list)
    requests: list[Request] = attrs.field(factory=list)
    timeline: list[ObservedEvent] = attrs.field(factory=list)
    troubles: list[str] = attrs.field(factory=list)
    lenient: bool = False

    def answer(self, request: Request) -> Reply:
        """Give the next scripted reply, or, like a provider, refuse an unanswered call."""
        self.requests.append(request)
        addressed = [a for a in self.answers if a.to is not None and a.to in request.news]
        fitting = addressed or [answer for answer in self.answers if answer.to is None]
        if open_calls := _unanswered_calls(request):
            refusal = f"a request holds no result for {', '.join(sorted(open_calls))}"
        elif not fitting and self.lenient:
            return Reply(text="Done")
        elif not fitting:
            refusal = "the model was asked more often than `model` has replies"
        else:
            self.answers.remove(fitting[0])
            return fitting[0].reply
        self.troubles.append(refusal)
        return Reply(status=400, text=refusal)

    def summarize(self, request: Request) -> Reply:
        """Answer a request that offers no tools, such as one for compaction."""
        self.requests.append(request)
        return Reply(text="A scripted summary")


def _unanswered_calls(request: Request) -> set[str]:
    """Return the ids of the tool calls in a request that have no result in it."""
    asked, answered = set(), set()
    for message in request.messages:
        asked |= {call["id"] for call in message.get("tool_calls", [])}
        answered.add(message.get("tool_call_id"))
        for block in message["content"] if isinstance(message.get("content"), list) else []:
            if block["type"] == "tool_use":
                asked.add(block["id"])
            answered.add(block.get("tool_use_id"))
    return asked - answered
