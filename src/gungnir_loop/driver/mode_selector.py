"""Picks the mode at each step of one turn, and lets that mode's strategies act."""

from collections.abc import Sequence

from gungnir_loop.driver.adaptive import Adaptive, Lookahead, Stopped, lookahead_of
from gungnir_loop.driver.host import CURRENT_MODE, ROUTER_INPUTS, Host
from gungnir_loop.errors import PluginError
from gungnir_loop.routing import Boundary, Mode, RouterInputs, Strategy, route
from gungnir_loop.routing.hysteresis import RoutingState, select_mode


class ModeSelector:
    def __init__(self, host: Host, adaptive: Adaptive | None, strategies: Sequence[Strategy]):
        self._host = host
        self._strategies = strategies
        self._routing: RoutingState | None = None
        self._step = 0
        self.supervisor = adaptive.supervise(host, self._reroute) if adaptive else None

    async def before_step(self) -> Boundary:
        """Pick the next step's mode, and return what the strategies have decided for it."""
        if self.supervisor:
            self.supervisor.before_step()
        self._step += 1
        return await self._route(lookahead_of(self.supervisor))

    async def _reroute(self) -> None:
        # A host-side service knows nothing of our claims, and a claim may come in mid-batch.
        if not self._host.opening.host_adaptive:
            await self._route()

    async def _route(self, lookahead: Lookahead | None = None) -> Boundary:
        """Pick and announce the mode, let its strategies act, and return their boundary.

        A strategy's exception is raised as a `PluginError`, unless it is `Stopped`.
        """
        host, supervisor, opening = self._host, self.supervisor, self._host.opening
        routing = self._routing or RoutingState(await self._first_mode())
        self._routing, events = select_mode(
            routing, route(await self._inputs()), opening.turn, self._step
        )
        for event in events:
            if supervisor and not opening.host_adaptive:  # that service keeps its own record
                supervisor.record(event)
            host.announce(*event)

        boundary = Boundary(
            mode=self._routing.mode or Mode.FAST,
            session=opening.session.id,
            turn=opening.turn,
            step=self._step,
            refusals=supervisor.refusals if supervisor else 0,
            brief=supervisor.brief if supervisor else None,
            advice=lookahead.advice if lookahead else None,
            work_ahead=lookahead.work_ahead if lookahead else None,
            verify=supervisor.verify if supervisor else None,
        )
        for strategy in self._strategies:
            if boundary.mode in strategy.modes:
                try:
                    await strategy.act(boundary)
                except Stopped:
                    raise
                except Exception as error:
                    raise PluginError.of(strategy, error) from error
        return boundary

    async def _first_mode(self) -> Mode | None:
        """Return the mode that this turn starts in, or None if there is none yet.

        A service in the host is asked first. Without one, the mode is the supervisor's, or else
        the one that the turn opened with.
        """
        opening = self._host.opening
        if opening.host_adaptive:
            mode = await self._host.ask_unless_halted(CURRENT_MODE) or opening.mode
            return Mode(mode.upper()) if mode else None
        if self.supervisor:
            return self.supervisor.mode
        return Mode(opening.mode) if opening.mode else None

    async def _inputs(self) -> RouterInputs:
        if self._host.opening.host_adaptive:
            return await self._host.ask(ROUTER_INPUTS)
        return self.supervisor.router_inputs() if self.supervisor else RouterInputs()
