"""What a caller asks of a run, and what follows from that for a run that has begun already."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from gungnir_loop.commands.cancellation import Cancellation
from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.commands.run.host_launch import Listener
from gungnir_loop.commands.unlanded_work import Predecessors
from gungnir_loop.contract.model import Contract
from gungnir_loop.errors import NO_PROVE, UsageError
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.supervisor.given_contract import GivenContract


@attrs.frozen(kw_only=True)
class RunRequest:
    """A task for a new run, or for one that is to be resumed."""

    task: str
    """May be empty on resume."""
    given: GivenContract | None
    """None if the Prove layer is not installed."""
    workspace: Path
    home: Path
    connection: Connection = attrs.field(factory=Connection)
    run: str | None = None
    """The id of the run to resume."""
    branch: str | None = None
    """The work becomes a commit on it, and does not land."""
    listener: Listener = lambda _: None
    cancellation: Cancellation = attrs.field(factory=Cancellation)
    holds: tuple[int, ...] = ()
    """Descriptors that the host keeps open, so that a lock on one lasts until it has left."""
    predecessors: Predecessors = attrs.field(factory=Predecessors)
    """For a plan's try: what the tries before it have done."""
    model: str | None = None
    """For a session beside a run: its model, which may be on another server."""
    earlier_session: str | None = None
    """For such a session: one of the same run, whose provider it must not leave unasked."""

    @property
    def sets_old_state(self) -> bool:
        """Whether the caller gives the lock, as a plan does, so that no edit may join it."""
        return self.given is not None and self.given.lock is not None

    def later_models(self, state: RunState) -> Sequence[str]:
        """Return the models of the second and later attempts."""
        return self.connection.then or state.attempts.then

    def model_of(self, attempt: int, state: RunState) -> str | None:
        """Return the model of the attempt with this number. The last one named stays."""
        models = [self.connection.model, *self.later_models(state)]
        return models[min(attempt, len(models)) - 1]

    def needs_lock(self, state: RunState) -> bool:
        """Return whether the given contract is yet to be locked."""
        return self.given is not None and self.given.replaces(state.contract)

    def contract(self, state: RunState) -> Contract | None:
        """Return the contract that the host will hold to."""
        if self.given is None:
            return None
        if self.needs_lock(state):
            return self.given.contract
        changed = self.given.changed(state, self.workspace)
        return changed or self.given.with_new_guards(state.terms, self.workspace)

    def contract_with_sessions(self, state: RunState) -> Contract | None:
        """Return the contract in force, with the examiner that the user may name on resume."""
        contract, given = self.contract(state), self.given
        if not (contract and given and state.contract) or given.model_can_edit(self.workspace):
            return contract
        if given.contract.is_parallel and not state.terms.is_parallel:
            raise UsageError("--parallel and --best-of start a run; this one has begun without")
        return attrs.evolve(contract, examiner=given.contract.examiner or contract.examiner)

    def require_usable_models(self, contract: Contract, state: RunState) -> None:
        """Refuse, before any request, a model that lacks its key or a price that a limit needs."""
        # Only a host can say which model a patch chooses.
        first = None if self.connection.patches else self.connection.model
        for name in filter(None, (first, *self.later_models(state), contract.examiner)):
            tariff = self.connection.for_model(name).tariff()
            if contract.limits.cost is not None and (problem := tariff.problem):
                raise UsageError(problem)

    def require_same_terms(self, earlier: RunState) -> None:
        """Refuse to resume a run in another folder, or under checks that it was not locked to."""
        given, locked = self.given, earlier.contract
        if locked is not None and Path(earlier.workspace) != self.workspace:
            raise UsageError(f"that session belongs to {earlier.workspace}; resume it there")
        if given is None:
            if self.connection.then or (locked is not None and locked.verdict_names):
                raise UsageError(NO_PROVE)
        elif locked and given.conflicts_with(locked, self.workspace):
            if given.changed(earlier, self.workspace) is None:
                raise UsageError(
                    "that session's checks and protected paths are locked, and these differ. They "
                    "may change with a new message after a proven or accepted turn; "
                    "resume it without them, or start a new run"
                )
        elif not (locked or given.file or given.contract.verdict_names):
            raise UsageError(
                "the ledger has no contract for that session, so nothing would be checked; "
                "give its --tests, --check or --contract again"
            )
