"""The supervisor of a root session's turn: it decides when an answer is final, and what follows."""

from functools import cached_property
from pathlib import Path

import attrs
from anyio.abc import TaskGroup

from gungnir_loop.driver.adaptive import Reroute
from gungnir_loop.driver.facts import Background, Json, PendingCall, ReplyFacts
from gungnir_loop.driver.host import BACKGROUND, Do, Ending, Host
from gungnir_loop.judge import feedback
from gungnir_loop.ledger import events
from gungnir_loop.ledger.decision import Objection, declared_blocked, unproven
from gungnir_loop.ledger.events import Notice
from gungnir_loop.ledger.run_state import CANCELLED
from gungnir_loop.ledger.turns import QUESTION_ANSWERED, was_a_question
from gungnir_loop.results import Cause, End, Outcome, StopCondition
from gungnir_loop.routing import Mode, RouterInputs
from gungnir_loop.routing.hysteresis import TRANSITION, LoopEvent
from gungnir_loop.stored import from_stored, prepare
from gungnir_loop.supervisor import notices
from gungnir_loop.supervisor.claims import Claims
from gungnir_loop.supervisor.clock import clock
from gungnir_loop.supervisor.conversation import INTERACTIVE_APPS
from gungnir_loop.supervisor.given_contract import GivenContract
from gungnir_loop.supervisor.guards import Guards, any_work
from gungnir_loop.supervisor.providers.outages import is_outage
from gungnir_loop.supervisor.stalls import matches_command
from gungnir_loop.supervisor.supervised_run import SupervisedRun, warn
from gungnir_loop.supervisor.work_ahead import WorkAhead
from gungnir_loop.workspace.views.location import users_folder

MAX_BLANK_RETRIES = 2
MAX_IDLE_GOAL_ROUNDS = 3
_GOAL_TOOL = "update_goal"
_GOAL_ROUND_WAIT_MS = 5000
_LONGEST_WAIT = 3600.0


class RootSupervisor(Guards):
    def __init__(
        self, run: SupervisedRun, host: Host, reroute: Reroute, given: GivenContract | None
    ) -> None:
        super().__init__(run, host)
        self._given = given
        self._claims = Claims(run, host, reroute)
        self._begun = False
        self._round_expected = False

    @property
    def mode(self) -> Mode | None:
        return self.run.state.route.mode

    @property
    def refusals(self) -> int:
        return self.run.state.counters.refusals

    @property
    def brief(self) -> str | None:
        """What goes with each request, unless the history holds it already."""
        state = self.run.state
        if not state.review.is_acceptance_news:
            return self._terms
        # The number keeps the host from taking a second acceptance for a repeat of the first.
        news = f"{feedback.ACCEPTED} Turn {state.turn.number} begins from there."
        return f"{self._terms}\n{news}" if self._terms else news

    @cached_property
    def _terms(self) -> str | None:
        """Write the brief, once for the turn. It has what the baselines have shown by then."""
        state = self.run.state
        brief = feedback.brief(state.terms, self.run.kinds)
        earlier = [
            attempt for attempt in state.all_attempts if attempt.number < state.attempts.current
        ]
        if earlier:
            brief = f"{brief or feedback.SENDER}\n{notices.earlier_attempts(earlier)}"
        return brief and self.run.secrets.masked_output(brief)

    @property
    def lookahead(self) -> WorkAhead | None:
        return self._claims.ahead

    def router_inputs(self) -> RouterInputs:
        state = self.run.state
        return RouterInputs(
            has_active_spec=True,
            has_committed_action=state.end is None,
            claim_recorded_this_round=state.claim.kind is not None,
            machine_verifiable_outstanding=self._claims.outstanding,
        )

    def record(self, event: LoopEvent) -> None:
        """Write a mode event to the run's ledger, as either a switch or a hold."""
        if event.name == TRANSITION:
            self.run.record(from_stored(event.payload, events.ModeSwitched))
        else:
            self.run.record(from_stored(event.payload, events.ModeHeld))

    async def begin(self, beside: TaskGroup) -> None:
        run, opening = self.run, self.host.opening
        if run.state.contract is not None and not opening.anchored:
            await run.recover(Path(opening.session.workspace))
        await self._begin_turn()
        if self._given is not None and self._given.view is not None:
            run.record(self._given.view)
        run.join(opening.session.id, self._given.model if self._given else run.state.model)
        if "user" not in opening.sources:  # A job or a subagent cannot restart a stopped run.
            self.stay_stopped()
        run.record(events.TurnStarted(turn=opening.turn))
        self._begun = True
        beside.start_soon(_prepare_events)
        await self.watch(_GOAL_TOOL)
        beside.start_soon(self.enforce_time_limits)
        await self._claims.begin(beside)

    async def _begin_turn(self) -> None:
        """Lock the contract or begin a new turn under it, by the rules of `ledger/turns.py`."""
        run, given, opening = self.run, self._given, self.host.opening
        root, turn = users_folder(Path(opening.session.workspace), run.home), run.state.turn.number
        is_users = "user" in opening.sources
        if run.state.contract is None:
            assert given is not None
            await run.lock(attrs.evolve(given, task=given.task or opening.message), root)
            return
        if run.standalone and (is_users or run.state.end is not None):
            await self.watch(_GOAL_TOOL)
            jobs = (await self.host.ask(BACKGROUND)).jobs
            await run.record_user_edits(jobs_ran=bool(jobs) or len(run.turns) > 1 or not is_users)
        elif given is not None and given.lock is None:  # Otherwise a plan sets the old state.
            await run.record_user_edits()
        changed = given.changed(run.state, root) if given else None
        if given is not None:
            await run.adopt_contract(given, root, is_changed=changed is not None)
        is_asked = is_users if run.standalone else bool(given and given.message)
        if is_asked and run.state.turn.number == turn:  # Otherwise a new lock has begun the turn.
            await run.begin_turn(
                given.message if given and given.message else opening.message, changed
            )

    async def verify(self) -> None:
        await self._claims.verify()

    def after_request(self, reply: ReplyFacts) -> None:
        super().after_request(reply)
        never_answered = is_outage(reply) and not reply.reply_chars
        if self.run.state.counters.reviewing and reply.failure is not None and not never_answered:
            raise self.stop(StopCondition.BLOCKED, f"the format review failed: {reply.failure}")

    async def screen(self, call: PendingCall) -> str | None:
        """Judge a call that completes a goal as a claim, and screen any other as usual."""
        if self.run.state.counters.reviewing:
            raise self.stop(StopCondition.BLOCKED, "the model called a tool in the format review")
        if call.name != _GOAL_TOOL or call.arguments.get("action") != "complete":
            return await super().screen(call)
        decision = await self._claims.handle("goal", any_work(call.after))
        if isinstance(decision, Objection):
            self.note(*decision)
            return decision.text
        if decision.outcome is Outcome.UNPROVEN:
            raise self.run.stop(decision, self.host)
        return None

    async def conclude(self, reply: ReplyFacts | None, ending: Ending) -> Ending | None:
        """Return how the turn ends once the model has stopped, or None to make it go on."""
        if ending.reason["kind"] == "max-tokens":
            cut = "the reply was cut off at the model's output limit"
            end = End(Outcome.ERROR, StopCondition.SPLIT, cut)
            raise self.run.stop(end.because(Cause.BAD_REPLIES), self.host)
        if reply is not None and not reply.calls and (blocked := declared_blocked(reply.text)):
            raise self.run.stop(blocked, self.host)
        background = await self._await_background()
        if background is None:
            return None
        if reply is not None and not reply.calls and not reply.text.strip():
            return self._ask_again()
        state = self.run.state
        makes_no_progress = (
            state.counters.idle_since_refusal or state.counters.idle_rounds >= MAX_IDLE_GOAL_ROUNDS
        )
        if reply and background.goal_rounds_left > 0 and not makes_no_progress:
            self._wait_for("the next goal round", goal_round=True)
            self._round_expected = True
            return ending._replace(expect_wake_ms=_GOAL_ROUND_WAIT_MS)

        decision = await self._claims.handle("answer")
        if self.run.app in INTERACTIVE_APPS and was_a_question(self.run.state):
            decision = QUESTION_ANSWERED
        if isinstance(decision, End):
            if background.todos:
                self.run.warn(notices.unfinished(background.todos))
            return self._finish(decision, ending)
        self.tell(*decision)
        await self.watch("*" if decision.kind is Notice.REVIEW else _GOAL_TOOL)
        return None

    def closed(self, reason: Json) -> None:
        """Leave the run as the turn closes, and end it first if the turn closed unexpectedly."""
        end = self.run.state.end
        if reason["kind"] == "completed":
            as_planned = end is not None or self._round_expected
        else:
            as_planned = end is not None and end.stop_condition is not StopCondition.PASS
        if self._begun and not as_planned:
            self.run.end(_unplanned_end(reason).because(self.recovery.cause), self.host)
        if self.run.ahead is self._claims.ahead:
            self.run.ahead = None
        super().closed(reason)

    async def _await_background(self) -> Background | None:
        """Wait, at no request, for the agent's own jobs and subagents. None if input is queued."""
        contract = self.run.state.terms
        report_at = clock.now() + contract.limits.wait
        awaited = None
        while not (background := await self.host.ask(BACKGROUND)).input:
            jobs = [
                (job, command)
                for job, command in background.jobs
                if not matches_command(command, contract.allow_running)
            ]
            if not jobs and not background.subagents:
                return background
            subjects = [command for _, command in jobs]
            if background.subagents:
                subjects.append("subagents")
            names = ", ".join(subjects)
            if names != awaited:
                self._wait_for(awaited := names)
            unreported = [
                job for job in jobs if job[0] not in self.run.state.counters.reported_jobs
            ]
            patience = report_at - clock.now() if unreported else _LONGEST_WAIT
            if patience > 0:
                self.host.do(Do.AWAIT_BACKGROUND, ms=patience * 1000)
            else:
                text = notices.jobs_still_running(unreported)
                self.tell(Notice.JOB, text, jobs=tuple(job for job, _ in unreported))
                warn("a job holds up the answer. If it is a server, list it in allow_running")
        return None

    def _wait_for(self, what: str, goal_round: bool = False) -> None:
        self.run.record(events.Waited(subject=what, is_goal_round=goal_round))
        self.host.announce("gungnir-loop/waiting", {"subject": what})

    def _ask_again(self) -> Ending | None:
        if self.run.state.counters.reviewing or self.run.state.counters.blanks >= MAX_BLANK_RETRIES:
            raise self.stop(StopCondition.BLOCKED, "the model keeps answering with no visible text")
        self.tell(Notice.BLANK, notices.BLANK)
        return None

    def _finish(self, end: End, ending: Ending) -> Ending:
        if end.stop_condition is not StopCondition.PASS:
            raise self.run.stop(end, self.host)
        end = self.run.end(end, self.host)
        return self.run.turn_ending(end, ending)


async def _prepare_events() -> None:
    """Get ready to record the first step, while the host is busy with its first prompt."""
    prepare(events.Measured, events.ModeSwitched, events.Requested)


def _unplanned_end(reason: Json) -> End:
    """Return the run's ending for a turn that was cancelled, failed or was rejected."""
    match reason["kind"]:
        case "aborted":
            return CANCELLED
        case "error":
            failure = "{code}: {message}".format_map(reason["error"])
            return End(Outcome.ERROR, StopCondition.ABORT, failure)
        case _:
            return unproven(StopCondition.BLOCKED, "a plugin of the host rejected the step")
