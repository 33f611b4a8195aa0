"""What follows a failed try or a bad reply, in one turn."""

import time
from collections import Counter
from collections.abc import Callable

from gungnir_loop.contract.durations import format_duration
from gungnir_loop.driver.facts import ReplyFacts
from gungnir_loop.driver.host import REPLY, USE_OUTPUT_FIELD, Do, Host
from gungnir_loop.driver.prompt import notice
from gungnir_loop.ledger import events
from gungnir_loop.ledger.events import Notice
from gungnir_loop.results import Cause, End, Outcome, StopCondition
from gungnir_loop.supervisor.clock import clock
from gungnir_loop.supervisor.providers import bad_replies, outages, usage
from gungnir_loop.supervisor.supervised_run import SupervisedRun
from gungnir_loop.text import one_line

_NEWER_OUTPUT_FIELD = "max_completion_tokens"
_KEEPS_WRITING_MARKUP = (
    "the model keeps writing its tool calls as text. The server must turn them into calls: "
    "see its options for tool calling"
)


class TurnRecovery:
    """Retries failed requests and bad replies, in one turn."""

    repetition = bad_replies.REPETITION

    def __init__(self, run: SupervisedRun, host: Host, note: Callable[[Notice, str], None]) -> None:
        self.cause: Cause | None = None
        """Why it gave up, if it did."""
        self._run = run
        self._host = host
        self._note = note
        self._bad_replies: Counter[str | None] = Counter()
        """Since the last good one, by what the model is told of them."""
        self._failures = 0
        self._failing_since = 0.0
        self._field_renamed = False
        self._last_whole: ReplyFacts | None = None

    @property
    def most_tokens(self) -> int | None:
        state = self._run.state
        limit = state.terms.limits.tokens
        return None if limit is None else max(limit - state.usage.tokens, 1)

    async def after_failure(self, reply: ReplyFacts) -> None:
        """Retry a failed request in the way that its failure calls for, or give up."""
        if outages.is_outage(reply):
            await self._wait_out_outage(reply)
        elif bad_replies.is_malformed(reply):
            await self._try_again(reply)
        elif outages.is_context_overflow(reply):  # By that code the host compacts the history.
            if not await self._host_retries(with_policy=False, code=outages.OVERFLOW):
                self._give_up(reply, Cause.PROVIDER, None)
        elif await self._renames_field(reply):
            self._announce(reply, 0)
        elif not await self._host_retries(with_policy=not outages.is_permanent(reply)):
            self._give_up(reply, Cause.PROVIDER, reply.unreached)

    def asks_again(self, reply: ReplyFacts) -> bool:
        """Tell the model of a bad reply, and return whether it gets another try."""
        self._failures = 0
        if usage.prompt_seems_cut(reply, self._last_whole):
            self._run.warn(usage.CUT_PROMPT)
        self._last_whole = reply
        text = bad_replies.notice_for(reply)
        if text is None:
            self._bad_replies.clear()
            return False
        if self._has_another_try(text):
            self._note(Notice.BAD_REPLY, text)
            self._host.do(Do.INJECT, **notice(text))
            return True
        session = self._host.opening.session
        if not reply.cut_off and session.id == session.root:
            end = End(Outcome.ERROR, StopCondition.BLOCKED, _KEEPS_WRITING_MARKUP)
            raise self._run.stop(end.because(Cause.BAD_REPLIES), self._host)
        return False

    async def _wait_out_outage(self, reply: ReplyFacts) -> None:
        """Pause before the next request in an outage, or give up at the outage limit."""
        limit = self._run.state.terms.limits.outage
        if not self._failures:
            self._failing_since = clock.now()
        self._failures += 1
        left = limit - (clock.now() - self._failing_since)
        asked = outages.retry_after_seconds(reply, time.time())
        # The host's own back-off goes first, but some adapters hide `Retry-After` from it.
        if await self._host_retries(with_policy=left > 0 and asked is None) and left > 0:
            return
        the_limit = f"the outage limit of {format_duration(limit)}"
        if left <= 0:
            self._give_up(reply, Cause.PROVIDER, f"still failing at {the_limit}")
        elif asked is not None and asked > left:
            remark = f"it asks for a wait of {format_duration(asked)}, past {the_limit}"
            self._give_up(reply, Cause.PROVIDER, remark)
        else:
            pause = asked or min(outages.back_off(self._failures), left)
            subject = f"the provider, for {format_duration(pause)}"
            self._run.record(events.Waited(subject=subject, is_goal_round=False))
            self._announce(reply, pause)
            self._host.do(Do.PAUSE, ms=pause * 1000)

    async def _try_again(self, reply: ReplyFacts) -> None:
        """Arrange another try after a bad reply, or give up if there have been too many.

        If there is a notice for this kind of reply, the model is sent it.
        """
        self._failures = 0
        text = bad_replies.notice_for(reply)
        if not self._has_another_try(text):
            self._give_up(
                reply, Cause.BAD_REPLIES, f"{self._bad_replies.total()} bad replies in a row"
            )
            return
        await self._host_retries(with_policy=False)  # A listener may move to another model.
        if text:
            self._note(Notice.BAD_REPLY, text)
            self._host.do(Do.LOG_NOTICE, **notice(text), again=True)
        else:
            self._announce(reply, 0)

    def _has_another_try(self, kind: str | None) -> bool:
        self._bad_replies[kind] += 1
        return self._bad_replies[kind] <= bad_replies.FURTHER_TRIES

    async def _renames_field(self, reply: ReplyFacts) -> bool:
        """Switch to the newer name of the output limit if the server asks, and tell if it did.

        OpenAI's newer models refuse `max_tokens` and name the other, which Ollama ignores.
        """
        wanted = reply.status == 400 and _NEWER_OUTPUT_FIELD in (reply.failure or "")
        if not wanted or self._field_renamed:
            return False
        self._field_renamed = True
        return await self._host.ask(
            USE_OUTPUT_FIELD, provider=reply.provider, field=_NEWER_OUTPUT_FIELD
        )

    async def _host_retries(self, with_policy: bool, code: str | None = None) -> bool:
        self._host.do(Do.OFFER_RETRY, with_policy=with_policy, code=code)
        return (await self._host.ask(REPLY)).retry

    def _announce(self, reply: ReplyFacts, seconds: float) -> None:
        failure = one_line(reply.failure or "", 300)
        self._host.announce("gungnir-loop/retry", {"failure": failure, "seconds": seconds})

    def _give_up(self, reply: ReplyFacts, cause: Cause, remark: str | None) -> None:
        self.cause = cause
        self._host.do(Do.RAISE_FAILURE, message=f"{reply.failure} ({remark})" if remark else None)
