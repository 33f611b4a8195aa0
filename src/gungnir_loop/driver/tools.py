"""Scheduling one reply's calls: exclusive calls are barriers, parallel ones share a pool."""

from gungnir_loop.driver.host import CALLS_WAITING, Do, Host, If


def start_calls(host: Host) -> None:
    """Start all that may run now. Each call is classified at the moment of its start."""
    host.do(Do.LEAD_CALL, If.CALL_WAITING, If.POOL_EMPTY)
    may_join = (If.CALL_WAITING, If.POOL_SHARED, If.POOL_HAS_ROOM, If.NEXT_IS_PARALLEL)
    host.do(Do.JOIN_CALL, *may_join, repeat=True)


async def finish_calls(host: Host, waiting: int) -> None:
    while waiting:
        host.do(Do.AWAIT_CALL, If.CALL_RUNNING)
        start_calls(host)
        waiting = await host.ask(CALLS_WAITING)
    host.do(Do.AWAIT_CALL, If.CALL_RUNNING, repeat=True)
