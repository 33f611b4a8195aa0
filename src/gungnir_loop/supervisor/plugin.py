"""Entry point `prove`. It imports the rest of the layer only when a contract is in play."""

from functools import cached_property

from gungnir_loop.driver.adaptive import Adaptive, Reroute, Setup, Supervisor
from gungnir_loop.driver.facts import Session
from gungnir_loop.driver.host import Host
from gungnir_loop.hookspecs import hookimpl
from gungnir_loop.judge.kinds.plugin import gungnir_check_kinds
from gungnir_loop.ledger.store import Ledger, LedgerError

__all__ = ["gungnir_adaptive", "gungnir_check_kinds"]


class _LazyService:
    """Stands in for the service, and loads it when a session turns out to have a contract."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._ledger = Ledger(setup.home)

    @cached_property
    def service(self) -> Adaptive:
        from gungnir_loop.supervisor.service import Prove

        return Prove(self._setup, self._ledger)

    def supervise(self, host: Host, reroute: Reroute) -> Supervisor | None:
        try:
            if not self._ledger.has(host.opening.session.root):
                return None
        except LedgerError:
            pass  # The service reports it.
        return self.service.supervise(host, reroute)

    async def command(self, session: Session, argument: str) -> str:
        return await self.service.command(session, argument)


@hookimpl(trylast=True)
def gungnir_adaptive(setup: Setup) -> Adaptive:
    dormant = _LazyService(setup)
    return dormant.service if setup.contract_file or setup.order_file else dormant
