"""Drives one turn. A step with one tool call awaits the host twice, or thrice if watched."""

from collections.abc import Sequence
from typing import NamedTuple

import anyio

from gungnir_loop.driver.adaptive import Adaptive, Stopped, Supervisor, recovery_of
from gungnir_loop.driver.facts import ReplyFacts
from gungnir_loop.driver.host import FINISHED_CALLS, TEST, Do, Ending, Host, If
from gungnir_loop.driver.mode_selector import ModeSelector
from gungnir_loop.driver.step import Requester, finish_calls
from gungnir_loop.routing import Strategy

BLOCKED = Ending({"kind": "blocked"})
NOTHING_TO_DO = Ending({"kind": "completed"})
COMPLETED = Ending({"kind": "completed"}, carry_on=True)
MAX_TOKENS = Ending({"kind": "max-tokens"}, carry_on=True)


class TurnExit(NamedTuple):
    """How the turn ends if no more input comes, provided that all of `when` hold."""

    ending: Ending
    when: tuple[If, ...] = ()
    reply: ReplyFacts | None = None


async def drive(host: Host, adaptive: Adaptive | None, strategies: Sequence[Strategy]) -> None:
    """Run a turn's steps until the host closes the turn, and so cancels this."""
    try:
        selector = ModeSelector(host, adaptive, strategies)
        async with anyio.create_task_group() as beside:
            if selector.supervisor:
                await selector.supervisor.begin(beside)
            await _take_steps(host, selector)
    except* Stopped as stops:
        stop = stops.exceptions[0]
        assert isinstance(stop, Stopped)
        host.interrupt(stop.ending)


async def _take_steps(host: Host, selector: ModeSelector) -> None:
    """Take step after step, each a request and its tool calls, until the turn closes.

    It never returns: the loop is left only by an exception.
    """
    supervisor = selector.supervisor
    recovery = recovery_of(supervisor)
    requester = Requester(host, supervisor)
    turn_exit: TurnExit | None = TurnExit(NOTHING_TO_DO)
    cut_off = False
    while True:  # the host has claimed the first step's input already
        host.do(Do.ASSEMBLE)
        host.do(Do.PRE_STEP)
        host.do(Do.CLOSE_TURN, If.REJECTED, **BLOCKED._asdict())
        if turn_exit and not await _close_turn_if(host, supervisor, turn_exit, If.NO_INPUT):
            host.do(Do.CLAIM)
            continue

        boundary = await selector.before_step()
        host.do(Do.OPEN_STEP)
        reply = await requester.get_reply(boundary)
        if reply.calls:
            await finish_calls(host, reply.calls_waiting)
        host.do(Do.CLOSE_STEP)
        if recovery and recovery.asks_again(reply):
            turn_exit = None
            host.do(Do.CLAIM)
            continue

        cut_off = cut_off or reply.cut_off  # sticky for the rest of the turn
        turn_exit = TurnExit(MAX_TOKENS if cut_off else COMPLETED, reply=reply)
        if reply.calls and supervisor:
            finished = await host.ask(FINISHED_CALLS)
            await supervisor.after_calls(finished.calls)
            turn_exit = turn_exit if cut_off or finished.concluded else None
        elif reply.calls and not cut_off:
            turn_exit = turn_exit._replace(when=(If.CONCLUDED,))

        if turn_exit:
            host.do(Do.OFFER_STOP, *turn_exit.when, If.INBOX_QUIET)
            await _close_turn_if(host, supervisor, turn_exit, If.INBOX_QUIET)
        host.do(Do.CLAIM)


async def _close_turn_if(
    host: Host, supervisor: Supervisor | None, turn_exit: TurnExit, no_more: If
) -> bool:
    """Close the turn if the condition `no_more` shows that no further input has come.

    Return False if the supervisor found input to add, and True otherwise, even if the turn stays
    open.
    """
    if supervisor is None:
        host.do(Do.CLOSE_TURN, *turn_exit.when, no_more, **turn_exit.ending._asdict())
        return True
    while await host.ask(TEST, conditions=[no_more]):
        ending = await supervisor.conclude(turn_exit.reply, turn_exit.ending)
        if ending is None:
            return False
        host.do(Do.CLOSE_TURN, no_more, **ending._asdict())
    return True
