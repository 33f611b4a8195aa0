"""Getting one step's reply from the model, through as many tries as it takes."""

from gungnir_loop.driver import prompt
from gungnir_loop.driver.adaptive import Supervisor
from gungnir_loop.driver.facts import Reply, RequestFacts
from gungnir_loop.driver.host import REPLY, REQUEST_FACTS, Do, Host, If
from gungnir_loop.driver.tools import start_calls
from gungnir_loop.routing import Boundary

_STOP_MARKERS = ("stop", "tool-calls", "max-tokens")


class Requester:
    def __init__(self, host: Host, supervisor: Supervisor | None) -> None:
        self._host = host
        self._supervisor = supervisor
        self._config = prompt.first_config(host.opening)

    async def get_reply(self, boundary: Boundary) -> Reply:
        """Returns with the reply logged and its first calls started."""
        host, supervisor = self._host, self._supervisor
        first_try = True
        while True:
            host.do(Do.PREPARE_REQUEST, seed=self._config, override=boundary.model)
            facts = await host.ask(REQUEST_FACTS)
            if supervisor:
                supervisor.before_request()
            while (reply := await self._try(facts, first_try, boundary)) is None:
                facts = await host.ask(REQUEST_FACTS)
            if boundary.model is None:  # a strategy's choice is for its own step only
                self._config = prompt.next_config(facts.envelope)
            if supervisor:
                supervisor.after_request(reply)
            if reply.failure is None:
                return reply
            if not reply.retry:
                host.do(Do.RAISE_FAILURE)  # ends the turn at the next await
            first_try = False

    async def _try(self, facts: RequestFacts, first_try: bool, boundary: Boundary) -> Reply | None:
        """None if the log moved while we decided, in which case nothing was logged or sent."""
        host = self._host
        host.do(Do.HALT, If.FACTS_STALE)
        for op, arguments in prompt.entries(facts, first_try, boundary.notices):
            host.do(op, **arguments)
        # The stock driver takes a stream that just ends for a normal stop; a supervisor does not.
        host.do(Do.STREAM, stop_markers=_STOP_MARKERS if self._supervisor else None)
        host.do(Do.LOG_ATTEMPT, If.FAILED)
        host.do(Do.OFFER_RETRY, If.FAILED)
        host.do(Do.LOG_REPLY, If.SUCCEEDED)
        start_calls(host)
        return await host.ask_unless_halted(REPLY)
