"""One step: gets the model's reply through as many tries as it takes, and schedules its calls.

Exclusive tool calls are barriers, and parallel ones share a pool.
"""

from functools import partial

from gungnir_loop.driver import prompt
from gungnir_loop.driver.adaptive import Supervisor, recovery_of
from gungnir_loop.driver.facts import ConfigBasis, ReplyFacts, RequestFacts
from gungnir_loop.driver.host import CALLS_WAITING, CONFIG_BASIS, REPLY, REQUEST_FACTS, Do, Host, If
from gungnir_loop.routing import Boundary

_STOP_MARKERS = ("stop", "tool-calls", "max-tokens")
_MOST_REPLANS = 3


class Requester:
    """Makes one turn's requests, and carries the config from each to the next."""

    def __init__(self, host: Host, supervisor: Supervisor | None) -> None:
        self._host = host
        self._supervisor = supervisor
        self._recovery = recovery_of(supervisor)
        opening = host.opening
        self._basis = ConfigBasis(opening.options, opening.envelope, opening.anchored)
        self._config = prompt.first_config(self._basis)

    async def get_reply(self, boundary: Boundary) -> ReplyFacts:
        """Try until there is a reply, log it, and start its first calls."""
        host, supervisor = self._host, self._supervisor
        first_try = True
        while True:
            facts = await self._prepare(boundary)
            if supervisor:
                supervisor.before_request()
            reply = await self._try(facts, first_try, boundary)
            if supervisor:
                supervisor.after_request(reply)
            if reply.failure is None:
                return reply
            if self._recovery:
                await self._recovery.after_failure(reply)
            elif not reply.retry:
                host.do(Do.RAISE_FAILURE)  # ends the turn at the next await
            first_try = False

    async def _prepare(self, boundary: Boundary) -> RequestFacts:
        """Have the host prepare the request, again if the config that we assumed is outdated."""
        host = self._host
        most_tokens = self._recovery.most_tokens if self._recovery else None
        prepare = partial(
            host.do, Do.PREPARE_REQUEST, override=boundary.model, most_tokens=most_tokens
        )
        host.do(Do.HALT_UNLESS_BASIS, basis=self._basis._asdict())
        prepare(seed=self._config)
        if facts := await host.ask_unless_halted(REQUEST_FACTS):
            return facts
        basis = await host.ask(CONFIG_BASIS)  # a plugin has changed the options or the header
        if not basis.anchored or basis.envelope != self._basis.envelope:
            self._config = prompt.first_config(basis)
        self._basis = basis
        prepare(seed=self._config)
        return await host.ask(REQUEST_FACTS)

    async def _try(self, facts: RequestFacts, first_try: bool, boundary: Boundary) -> ReplyFacts:
        """Send one request. If the log moves meanwhile, plan it again, a few times at most."""
        host = self._host
        for _ in range(_MOST_REPLANS):
            host.do(Do.HALT, If.FACTS_STALE)
            self._send(facts, first_try, boundary)
            if reply := await host.ask_unless_halted(REPLY):
                break
            facts = await host.ask(REQUEST_FACTS)
        else:
            self._send(facts, first_try, boundary)
            reply = await host.ask(REPLY)
        self._basis = self._basis._replace(envelope=facts.envelope, anchored=True)
        if boundary.model is None:  # a strategy's choice is for its own step only
            self._config = prompt.next_config(facts.envelope)
        return reply

    def _send(self, facts: RequestFacts, first_try: bool, boundary: Boundary) -> None:
        """Queue the logging, the stream, and what follows its success or its failure."""
        host = self._host
        for op, arguments in prompt.plan_log_entries(facts, first_try, boundary.notices):
            host.do(op, **arguments)
        # The stock driver takes a stream that just ends for a normal stop; a supervisor does not.
        host.do(
            Do.STREAM,
            stop_markers=_STOP_MARKERS if self._supervisor else None,
            repetition=self._recovery.repetition if self._recovery else None,
        )
        host.do(Do.LOG_ATTEMPT, If.FAILED)
        if not self._recovery:
            host.do(Do.OFFER_RETRY, If.FAILED)
        host.do(Do.LOG_REPLY, If.SUCCEEDED)
        start_calls(host)


def start_calls(host: Host) -> None:
    """Start all that may run now. Each call is classified at the moment of its start."""
    host.do(Do.LEAD_CALL, If.CALL_WAITING, If.POOL_EMPTY)
    may_join = (If.CALL_WAITING, If.POOL_SHARED, If.POOL_HAS_ROOM, If.NEXT_IS_PARALLEL)
    host.do(Do.JOIN_CALL, *may_join, repeat=True)


async def finish_calls(host: Host, waiting: int) -> None:
    """Wait until all calls have ended, and start the `waiting` ones as room is made."""
    while waiting:
        host.do(Do.AWAIT_CALL, If.CALL_RUNNING)
        start_calls(host)
        waiting = await host.ask(CALLS_WAITING)
    host.do(Do.AWAIT_CALL, If.CALL_RUNNING, repeat=True)
