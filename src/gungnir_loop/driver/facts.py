"""What the host tells the driver. Summaries only: history and chunks stay in the host."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

Json: TypeAlias = Mapping[str, Any]


class ShellFacts(NamedTuple):
    """How the host would run a command of this session."""

    mode: str = ""
    sandbox: Sequence[str] = ()
    """The words that it puts before the command."""
    env: Sequence[tuple[str, str]] = ()
    added: Sequence[tuple[str, str]] = ()
    """Its own variables, which a command gets beside those."""
    trouble: str | None = None
    """Why it can run none."""


class Session(NamedTuple):
    id: str
    root: str
    """The session at the top of a subagent's family; else `id`."""
    workspace: str


class Opening(NamedTuple):
    """A turn whose `turn/start` is logged and whose first input is claimed."""

    session: Session
    turn: int
    sources: Sequence[str]
    """Where each claimed message came from: `user`, `goal`, `tool-jobs` and so on."""
    options: Json
    envelope: Json | None
    """`config` and `adapterDefaults` of the last logged header."""
    anchored: bool
    """A header has been logged since the agent was created or resumed."""
    mode: str | None
    """The mode last announced for this agent."""
    host_adaptive: bool
    """A plugin in the host provides `gungnirAdaptive`."""
    message: str = ""
    """How the user's message begins, if one was claimed."""


class ConfigBasis(NamedTuple):
    """What a request's config starts from: these fields of `Opening`, as they are now."""

    options: Json
    envelope: Json | None
    anchored: bool


class RequestFacts(NamedTuple):
    """What the log and the prepared request say, from which `prompt.py` plans what to log."""

    input_is_context: Sequence[bool]
    """For each message that `agent/pre-step` let in: is it an offered context snapshot?"""
    context_is_new: bool
    series_asked: bool
    history_rewritten: bool
    prompt_is_empty: bool
    prompts: Sequence[tuple[int, bool, bool]]
    """Each system message in the history: its seq, is it blank, is it the current prompt."""
    anchored: bool
    has_header: bool
    same_config: bool
    tool_change: tuple[Sequence[str], Sequence[str]] | None
    """The tool names before and now, if any schema differs from the logged one."""
    updates_tools: bool
    """The adapter can change tools in mid-history."""
    envelope: Json
    route: Json
    logged_route: Json | None


class ReplyFacts(NamedTuple):
    """What came of one try at a request."""

    failure: str | None
    retry: bool
    """A listener of `agent/request-error` asks for another try."""
    cut_off: bool
    text: str
    """The visible text, when there are no calls."""
    calls: int
    calls_waiting: int
    usage: Mapping[str, int]
    # The rest is known only of a try that was inspected.
    provider: str = ""
    model: str = ""
    code: str | None = None
    """The adapter's name for the failure."""
    status: int | None = None
    retry_after: str | None = None
    """The HTTP header: seconds, or a date."""
    unreached: str | None = None
    """Why no connection came about, to a server that has not yet taken one from this host."""
    flaw: str | None = None
    """`repetition`, `broken-call` or `no-stop-marker`, if the try failed for that."""
    prompt_chars: int = 0
    reply_chars: int = 0


def tokens_of(usage: Mapping[str, int]) -> tuple[int, int]:
    """Return the input and output tokens. The host counts cached input apart from the rest."""
    inputs = ("inputTokens", "cacheReadTokens", "cacheWriteTokens")
    return sum(usage.get(key, 0) for key in inputs), usage.get("outputTokens", 0)


class FinishedCall(NamedTuple):
    """A tool call with its result. Long texts are abridged to both ends and a digest."""

    name: str
    arguments: Mapping[str, str]
    result: str
    beside_job: bool


class FinishedCalls(NamedTuple):
    calls: Sequence[FinishedCall]
    concluded: bool

    @classmethod
    def build(cls, calls: Sequence[Sequence[Any]], concluded: bool) -> "FinishedCalls":
        return cls([FinishedCall(*call) for call in calls], concluded)


class PendingCall(NamedTuple):
    """A tool call that is about to run."""

    name: str
    arguments: Mapping[str, str]
    cwd: str
    after: Sequence[str] = ()
    """The names of the calls of this step that have ended."""
    holds_mask: bool = False
    """Its arguments hold the mask of a secret. Such a call is always screened."""
    beside_job: bool = False
    """One of the agent's jobs is running."""
    is_stateless: bool = False
    """For a call that is offered to be answered: its shell keeps nothing from earlier calls."""


class CommandAnswer(NamedTuple):
    """The result of a shell command, given in place of running it."""

    exit_code: int
    output: str
    is_cut: bool = False


class Background(NamedTuple):
    """What an agent still has waiting or running when it answers."""

    input: bool
    jobs: Sequence[tuple[str, str]]
    """The agent's own running jobs: id and command."""
    subagents: bool
    goal_rounds_left: int
    todos: Sequence[str] = ()
    """What is unfinished on the model's own list."""
