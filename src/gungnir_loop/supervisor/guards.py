"""The guards of any turn under a contract, a subagent's too: limits, silence, stalls and scope."""

import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from anyio import to_thread
from anyio.abc import TaskGroup

from gungnir_loop.contract.durations import format_duration
from gungnir_loop.contract.patterns import Bounds
from gungnir_loop.driver.adaptive import Stopped
from gungnir_loop.driver.facts import FinishedCall, Json, PendingCall, ReplyFacts
from gungnir_loop.driver.host import TEST, Do, Ending, Host
from gungnir_loop.driver.prompt import notice
from gungnir_loop.judge.judgement import look_at_tree
from gungnir_loop.ledger import events
from gungnir_loop.ledger.costs import charge_for
from gungnir_loop.ledger.decision import unproven
from gungnir_loop.ledger.events import Notice
from gungnir_loop.place import Place
from gungnir_loop.prices import Tariff
from gungnir_loop.results import Cause, End, Outcome, StopCondition
from gungnir_loop.routing import Mode, RouterInputs
from gungnir_loop.routing.hysteresis import LoopEvent
from gungnir_loop.sandbox.confinement import Confinement
from gungnir_loop.sandbox.environment import UNCONFINED
from gungnir_loop.suites.output.noise import NOISE
from gungnir_loop.supervisor import notices, stalls
from gungnir_loop.supervisor.call_effects import EDITOR, FILE_TOOLS
from gungnir_loop.supervisor.clock import clock
from gungnir_loop.supervisor.providers.bad_replies import notice_for
from gungnir_loop.supervisor.providers.recovery import TurnRecovery
from gungnir_loop.supervisor.providers.usage import token_count_of
from gungnir_loop.supervisor.supervised_run import SILENT_STOP, SupervisedRun
from gungnir_loop.supervisor.work_ahead import suite_to_judge_ahead
from gungnir_loop.text import one_line
from gungnir_loop.workspace.scanner import WorkspaceTooLarge

_READING_TOOLS = {"read": "file_path", "read_image": "file_path", "grep": "path"}
_GOAL_TOOLS = ("get_goal", "update_goal")


class Guards:
    """The supervisor of a subagent's turn, and the base of the root's."""

    def __init__(self, run: SupervisedRun, host: Host) -> None:
        self.run = run
        self.host = host
        self.agent = host.opening.session.id
        self.is_subagent = self.agent != host.opening.session.root
        self.recovery = TurnRecovery(run, host, self.note)
        run.enter(host)
        host.screen = self._screen_or_stop
        host.on_close = self.closed

    @property
    def mode(self) -> Mode | None:
        mode = self.host.opening.mode
        return Mode(mode) if mode else None

    @property
    def refusals(self) -> int:
        return 0

    @property
    def brief(self) -> str | None:
        return None

    def router_inputs(self) -> RouterInputs:
        return RouterInputs()

    def record(self, event: LoopEvent) -> None:
        pass

    async def verify(self) -> None:
        pass

    async def conclude(self, reply: ReplyFacts | None, ending: Ending) -> Ending | None:
        return ending

    def closed(self, reason: Json) -> None:
        self.run.leave(self.host)

    async def begin(self, beside: TaskGroup) -> None:
        self.stay_stopped()
        await self.watch()
        beside.start_soon(self.enforce_time_limits)

    def stay_stopped(self) -> None:
        """Stop this turn at once if the run has ended unproven."""
        end = self.run.state.end
        if end is not None and end.outcome is Outcome.UNPROVEN:
            raise Stopped(SILENT_STOP)

    async def watch(self, *screened: str) -> None:
        """Tell the host which calls to screen and which secrets to mask."""
        scoped = self.run.state.terms.scope is not None
        secrets = await to_thread.run_sync(self.run.read_secrets)
        masks = [(mask.pattern, mask.shown) for mask in secrets.masks]
        tools = [*screened, *_READING_TOOLS, EDITOR, *(FILE_TOOLS if scoped else ())]
        suite = suite_to_judge_ahead(self.run.state.terms)
        self.host.do(
            Do.WATCH,
            screened=["*"] if suite else tools,
            answered=suite.subject.strip() if suite and not self.is_subagent else None,
            noise=NOISE,
            masks=masks,
        )
        # This sends the watch now, since `silence` needs it.
        await self.host.ask(TEST, conditions=[])

    def tell(self, kind: Notice, text: str, jobs: tuple[str, ...] = ()) -> None:
        """Send the model a notice, and record it."""
        text = self.run.secrets.masked_output(text)  # The id of a test may hold one.
        self.note(kind, text, jobs)
        self.host.do(Do.INJECT, **notice(text))

    def note(self, kind: Notice, text: str, jobs: tuple[str, ...] = ()) -> None:
        """Record a notice and show it to the user, without sending it."""
        self.run.record(events.Notified(self.agent, kind, text, jobs))
        self.host.announce("gungnir-loop/notice", {"kind": kind, "text": text})

    def stop(
        self, stop_condition: StopCondition, reason: str, cause: Cause | None = None
    ) -> Stopped:
        return self.run.stop(unproven(stop_condition, reason, cause), self.host)

    def before_step(self) -> None:
        if end := self.run.reason_to_stop(self.host):
            raise self.run.stop(end, self.host)

    def before_request(self) -> None:
        self.before_step()
        self.run.record(events.Requested(agent=self.agent, is_subagent=self.is_subagent))

    def after_request(self, reply: ReplyFacts) -> None:
        """Record a reply in the ledger, with its tokens and any answer or failure.

        Under a cost limit, record its cost too, and stop the run if it cannot be priced.
        """
        answers = reply.text.strip() and not self.is_subagent and not notice_for(reply)
        tariff, usage = Tariff.in_host(reply.provider, reply.model, os.environ), reply.usage or {}
        replied = events.Replied(
            agent=self.agent,
            failure=reply.failure,
            answer=reply.text if answers else None,
            **token_count_of(reply)._asdict(),
            cached_tokens=usage.get("cacheReadTokens", 0),
            cache_write_tokens=usage.get("cacheWriteTokens", 0),
            **tariff._asdict(),
        )
        is_limited = self.run.state.terms.limits.cost is not None
        if is_limited:
            replied = replied._replace(**charge_for(replied, time.time())._asdict())
        self.run.record(replied)
        if is_limited and not replied.priced_tokens and (problem := tariff.problem):
            raise self.run.stop(End(Outcome.ERROR, StopCondition.BLOCKED, problem), self.host)

    async def enforce_time_limits(self) -> None:
        """Stop the run when it reaches its time limit, or has been quiet for too long."""
        run, limits = self.run, self.run.state.terms.limits
        while True:
            silences = [await turn.silence() for turn in list(run.turns)]
            last_activity = max(run.last_activity, clock.continued)
            silence = 0 if run.checking else min(clock.now() - last_activity, *silences)
            time_left = limits.quiet if limits.time is None else limits.time - run.elapsed
            if time_left <= 0:
                raise run.stop(run.out_of_time(), self.host)
            if silence >= limits.quiet:
                quiet = f"no sign of life for the quiet limit of {format_duration(limits.quiet)}"
                raise self.stop(StopCondition.BLOCKED, quiet, Cause.QUIET)
            await clock.sleep(min(time_left, limits.quiet - silence))

    async def after_calls(self, calls: Sequence[FinishedCall]) -> None:
        """Record a step's calls, and warn of a stall or stop for one."""
        run, contract = self.run, self.run.state.terms
        # It may wait for a subagent, as for a job.
        waiting = not self.is_subagent and len(run.turns) > 1
        run.record(
            events.CallsFinished(
                agent=self.agent,
                fingerprints=tuple(
                    None if waiting else stalls.fingerprint(call, contract.poll) for call in calls
                ),
                labels=tuple(map(_label, calls)),
                is_work=any_work(call.name for call in calls),
            )
        )
        if not run.state.counters.streak(self.agent).needs_workspace_digest:
            return
        try:
            state = (await look_at_tree(run.workspace)).digest
            run.record(events.WorkspaceSeen(agent=self.agent, digest=state))
        except WorkspaceTooLarge:
            return  # Progress cannot be ruled out, so this is left to the limits.
        streak = run.state.counters.streak(self.agent)
        cycle = streak.cycle
        if streak.warned and cycle.rounds >= contract.limits.stall_stop:
            reason = f"stalled: {notices.repeated(cycle)} with no progress ({_label(calls[-1])})"
            raise self.stop(StopCondition.REPLAN, reason, Cause.STALL)
        if not streak.warned and cycle.rounds >= contract.limits.stall_notice:
            self.tell(Notice.STALL, notices.stall(cycle))

    async def screen(self, call: PendingCall) -> str | None:
        """Return why this call is refused, or None to let it run."""
        if call.holds_mask and call.name in (*FILE_TOOLS, "bash"):
            return notices.MASK_WRITTEN  # It would take the place of the secret.
        target = call.arguments.get((FILE_TOOLS | _READING_TOOLS).get(call.name, ""))
        if target is None:
            return None
        root, contract = self.run.workspace.root, self.run.state.terms
        named = Path(call.cwd, target.replace("\0", ""))
        if call.name in _READING_TOOLS or call.arguments.get("command") == "view":
            why = self._why_closed(named, searched=call.name == "grep")
            return f"{target} {why}" if why else None
        path = Path(os.path.realpath(named))  # noqa: ASYNC240
        if not path.is_relative_to(root):
            return None  # Outside the workspace the sandbox decides.
        if Bounds(contract).is_out_of_scope(path.relative_to(root).as_posix()):
            allowed = ", ".join(contract.scope or ()) or "no file"
            return f"{target} is outside the scope of this work, which may change: {allowed}"
        return None

    def _why_closed(self, named: Path, searched: bool) -> str | None:
        """Return why the model may not read this path, if it may not.

        The host's own tools read from outside the sandbox.
        """
        if os.environ.get("DSH_PERMISSION_MODE") == UNCONFINED:
            return None
        run, root = self.run, self.run.workspace.root
        for reading in {named, Path(os.path.normpath(named))}:  # A tool may drop `..` unasked.
            if _leads_into_a_process(reading):
                return notices.OF_A_PROCESS
            if not (path := Path(os.path.realpath(reading))).is_relative_to(root):
                place = Place(root, run.home, os.environ)
                confinement = Confinement.of(place, run.state.terms.grants)
                if confinement.copy and path.is_relative_to(confinement.workspace):
                    return notices.in_the_copy(root / path.relative_to(confinement.workspace))
                if confinement.hides(path, searched):
                    return notices.CLOSED
        return None

    async def _screen_or_stop(self, call: PendingCall) -> str | None:
        try:
            refusal = await self.screen(call)
        except Stopped:  # `SupervisedRun.stop` has interrupted the turn already.
            return "the run has ended"
        if refusal is None and self.run.ahead is not None:
            await self.run.ahead.make_way(call)
        return refusal


def _leads_into_a_process(path: Path) -> bool:
    """Tell whether a path leads through a link in `/proc`.

    Through `/proc/PID/root` lies the user's own folder, though `realpath` gives the view.
    """
    pending, seen = [path], set()
    while pending:
        whole = pending.pop()
        for link in filter(os.path.islink, (whole, *whole.parents)):
            if (folder := Path(os.path.realpath(link.parent))).is_relative_to("/proc"):
                return True
            if folder / link.name not in seen:
                seen.add(folder / link.name)
                pending.append(folder / link.readlink())
    return False


def any_work(tools: Iterable[str]) -> bool:
    return any(tool not in _GOAL_TOOLS for tool in tools)


def _label(call: FinishedCall) -> str:
    arguments = call.arguments
    subject = next((arguments[key] for key in ("command", "file_path") if key in arguments), "")
    return one_line(f"{call.name} {subject}", 120)
