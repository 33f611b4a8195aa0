"""`gungnir_loop.check`: judge a folder with no model and no host, whoever did the work."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckKind, Status
from gungnir_loop.commands.check_record import command_of, record_check, record_recheck
from gungnir_loop.commands.local_judge import AsyncThread, Listener, local_judge
from gungnir_loop.contract.file import parse_contract
from gungnir_loop.contract.model import PROJECT_FILE, TESTS, Contract
from gungnir_loop.contract.options import ContractOptions, StrPath
from gungnir_loop.contract.patterns import Bounds
from gungnir_loop.contract.project_file import (
    describe_checks_in_use,
    parse_project_file,
    project_contract,
    read_project_file,
)
from gungnir_loop.contract.tables import read_toml
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.judge.claim import judge_claim
from gungnir_loop.judge.declarations import with_reasons
from gungnir_loop.judge.kinds.command import takes_baseline
from gungnir_loop.judge.lock import Lock, lock_at, take_lock, without_own_output
from gungnir_loop.judge.outcome import outcome_of
from gungnir_loop.judge.session import Measurement
from gungnir_loop.judge.warnings import command_warnings, protection_gaps
from gungnir_loop.ledger.history import find_run
from gungnir_loop.ledger.review import without_accepted
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger, LedgerError
from gungnir_loop.place import Place
from gungnir_loop.plugins import local_kinds
from gungnir_loop.results import Outcome, RunResult, StopCondition, Usage, Verdict
from gungnir_loop.text import listed
from gungnir_loop.workspace.git.base_commit import fork_point, pull_request_base
from gungnir_loop.workspace.git.commit import file_at
from gungnir_loop.workspace.git.hidden_files import hidden_since
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.views.in_place import IN_PLACE_NOTICE

CANCELLED = RunResult(
    outcome=Outcome.CANCELLED, stop_condition=StopCondition.ABORT, reason="the check was cancelled"
)


def check(
    run: str | None = None,
    *,
    checks: Sequence[str] = (),
    tests: str | Sequence[str] | None = None,
    may_fail: Sequence[str] = (),
    may_change: Sequence[str] = (),
    expect: str | None = None,
    protect: Sequence[str] = (),
    writable: Sequence[StrPath] = (),
    readable: Sequence[StrPath] = (),
    pass_env: Sequence[str] = (),
    in_place: bool = False,
    contract: StrPath | None = None,
    no_contract: bool = False,
    since: str | None = None,
    no_sandbox: bool = False,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    on_event: Listener | None = None,
) -> RunResult:
    """Judge `cwd` as `gungnir check` does: against the lock of `run`, or else a git commit.

    Bad input, or a check that cannot run on the old state, raises `UsageError`.
    """
    options = ContractOptions(
        contract=contract,
        no_contract=no_contract,
        checks=checks,
        tests=tests,
        may_fail=may_fail,
        may_change=may_change,
        expect=expect,
        protect=protect,
        writable=writable,
        readable=readable,
        pass_env=pass_env,
        in_place=in_place,
    )
    folder_check = FolderCheck(
        options=options,
        run=run,
        since=since,
        no_sandbox=no_sandbox,
        root=Path(cwd or ".").resolve(),
        env=os.environ if env is None else env,
        listener=on_event or (lambda _: None),
    )
    with AsyncThread(folder_check.judge) as judging:
        return judging.result() or CANCELLED


@attrs.frozen(kw_only=True)
class FolderCheck:
    """One `gungnir check` of a folder."""

    options: ContractOptions
    root: Path
    env: Mapping[str, str] = attrs.field(repr=False)
    listener: Listener
    run: str | None = None
    since: str | None = None
    no_sandbox: bool = False

    async def judge(self) -> RunResult:
        """Judge the folder against its old state, record the result, and return it."""
        began = time.monotonic()
        if not self.root.is_dir():
            raise UsageError(f"the workspace {self.root} is no folder")
        if "" in (self.since, self.run):  # A `git merge-base` has failed, or a variable is unset.
            raise UsageError(f"{'--since' if self.since == '' else 'the id of the run'} is empty")
        home = default_home(self.env)
        kinds = local_kinds(self.env)
        session, recorded = self._recorded_run(home)
        contract = self._contract(recorded, kinds)
        lock = await to_thread.run_sync(
            self._lock, recorded, contract, kinds, home, abandon_on_cancel=True
        )
        measured: list[Measurement] = []
        if contract.in_place:
            self.listener({"type": "note", "text": IN_PLACE_NOTICE})
        judge = local_judge(
            contract,
            lock,
            Place(self.root, home, self.env),
            kinds,
            after_the_work=True,
            no_sandbox=self.no_sandbox,
            outputs=recorded.outputs,
            listener=self.listener,
            on_measured=measured.append,
        )
        warnings = [
            *await to_thread.run_sync(list, protection_gaps(contract, lock, self.root)),
            *command_warnings(contract, self.root, self.env),
        ]
        self._warn(warnings)
        hidden = await to_thread.run_sync(
            self._newly_ignored, contract, lock, abandon_on_cancel=True
        )
        judge = await judge.with_baselines()  # They are recorded with the contract.
        exam = recorded.attempts.exam
        judgement = await judge_claim(judge, recorded.answer, exam, hide_evidence=False)
        declared = recorded.counters.declared
        found = [
            with_reasons(_review_if_newly_ignored(each, hidden), declared)
            for each in judgement.verdicts
        ]
        verdicts = await to_thread.run_sync(
            without_accepted, found, lock.snapshot, judgement.snapshot, self.root, home
        )
        # Those of `tests` say what the work has yet to do, which a pass has answered.
        passed = all(verdict.status is Status.PASS for verdict in verdicts)
        still_true = [
            text
            for taken in measured
            for text in taken.warnings
            if contract.checks[taken.check].kind != TESTS or not passed
        ]
        still_true = list(dict.fromkeys(still_true))
        self._warn(still_true)
        warnings += still_true
        for verdict in verdicts:
            self.listener({"type": "verdict", **verdict.to_json()})
        end, seconds = outcome_of(verdicts), round(time.monotonic() - began, 3)
        if lock.snapshot is not None and judgement.snapshot == lock.snapshot:
            end = end._replace(
                reason=end.reason + await to_thread.run_sync(self._since_hint, contract)
            )
        command = command_of(self.options, self.since)
        judgement = judgement._replace(verdicts=verdicts)
        try:
            if session is None:
                session = record_check(judge, judgement, end, command, warnings, seconds)
            else:
                record_recheck(session, judge, judgement, end, command, recorded.work.last_seen)
        except (LedgerError, UsageError) as error:
            warnings.append(f"this check is not recorded: {error}")
            self._warn(warnings[-1:])
        return RunResult(
            **end.told(),
            checks=verdicts,
            session=session,
            earlier_items=tuple(each.item for each in recorded.earlier_items),
            usage=Usage(seconds=seconds),
            warnings=(*warnings, *(text for each in verdicts for text in each.warnings)),
        )

    def _warn(self, warnings: Sequence[str]) -> None:
        for text in warnings:
            self.listener({"type": "warning", "text": text})

    def _recorded_run(self, home: Path) -> tuple[str | None, RunState]:
        """Return the id and the state of the run that was named, if any."""
        if self.run is None:
            return None, RunState()
        if self.since or self.options.asks_for_proof:
            raise UsageError(
                "a run is checked against its own lock and contract; "
                "only --expect, --may-change, --may-fail and the sandbox's options add to it"
            )
        with Ledger(home) as ledger:
            session = find_run(ledger, self.run)
            state = run_stream(ledger, session).state
        if Path(state.workspace) != self.root:
            raise UsageError(f"that run belongs to {state.workspace}; check it there")
        if state.unlanded:
            raise UsageError(
                f"that run's work has not landed; land it first: gungnir apply {self.run}"
            )
        return session, state

    def _contract(self, recorded: RunState, kinds: Sequence[CheckKind]) -> Contract:
        """Build the contract from the recorded run, a file or the project, and the options.

        Raises `UsageError` if it has nothing to check, or checks an answer that no run gave.
        """
        base = recorded.contract or Contract()
        file = self.options.file_in(self.env)
        if file and recorded.contract is None:
            base = parse_contract(read_toml(Path(file)), file, Path(file).parent, kinds)
        has_its_own = file or self.run or self.options.no_contract
        contract = None if has_its_own else self._project_contract(kinds)
        contract = contract or self.options.added_to(base, kinds, self.root)
        if self.run and not contract.verdict_names:
            raise UsageError(
                "that run had nothing to check; leave out its id, and give --tests, --check or "
                "--contract to compare with a git commit"
            )
        if not contract.verdict_names:
            raise UsageError(
                "there is nothing to check; give --tests, --check or --contract, "
                "or write them down with gungnir init"
            )
        if recorded.contract is None and any(each.kind == "answer" for each in contract.checks):
            raise UsageError("an answer check needs a model's answer; name a run: gungnir check ID")
        return contract if self.run else contract.with_no_task()

    def _project_contract(self, kinds: Sequence[CheckKind]) -> Contract | None:
        """Read `gungnir.toml` from the old state, so that the work cannot set its own rules."""
        shown_as, written = PROJECT_FILE, None
        if Repository.around(self.root):
            try:
                old = file_at(base := self._base(), self.root, PROJECT_FILE)
            except UsageError:  # It is raised again if a check needs the old state.
                if (self.root / PROJECT_FILE).exists():
                    raise
                return None
            ref = (base or "HEAD")[: None if self.since else 12]
            shown_as += f", which is new since {ref}" if old is None else f" as of {ref}"
            written = None if old is None else parse_project_file(old, shown_as)
        if written is None and (written := read_project_file(self.root)) is None:
            return None
        contract = project_contract(written, self.options, kinds, self.root, shown_as)
        self.listener({"type": "note", "text": describe_checks_in_use(contract, shown_as)})
        return contract

    def _base(self) -> str | None:
        """Return the commit to compare with, unless that is HEAD."""
        return self.since or pull_request_base(self.root, self.env)

    def _lock(
        self, recorded: RunState, contract: Contract, kinds: Sequence[CheckKind], home: Path
    ) -> Lock:
        """Return the lock to judge against. Git is read only if a check compares with it."""
        if recorded.lock:
            return without_own_output(recorded.lock, self.root, home)
        if self.since or contract.has_bounds or _lacks_baselines(contract, kinds):
            if (base := self._base()) != self.since:
                note = f"comparing with {base}, the pull request's base"
                self.listener({"type": "note", "text": note})
            return lock_at(base or "HEAD", contract, self.root, home)
        why_none = "no old state was read; name a commit with --since"
        return take_lock(contract, self.root, home, snapshot=False)._replace(no_snapshot=why_none)

    def _since_hint(self, contract: Contract) -> str:
        """Suggest `--since` when nothing differs from HEAD, as the work may be committed."""
        if self.run or self._base() or all(check.kind != TESTS for check in contract.checks):
            return ""
        since = fork_point(self.root)
        return f". If the work is committed already, give --since {since}" if since else ""

    def _newly_ignored(self, contract: Contract, lock: Lock) -> list[str]:
        """Return the protected files that only an ignore rule newer than the commit hides.

        A run has none, since its lock has the ignore rules of its start.
        """
        if self.run or not contract.protect:
            return []
        is_protected = Bounds(contract).is_protected
        return hidden_since(self._base() or "HEAD", self.root, lock.ignore_rules, is_protected)


def _review_if_newly_ignored(verdict: Verdict, hidden: Sequence[str]) -> Verdict:
    """Turn a passing `protect` verdict into a review if protected files are newly ignored.

    Such files may as well be a user's data as a shortcut, so they are not failed or swapped.
    """
    if not hidden or verdict.kind != "protect" or verdict.status is not Status.PASS:
        return verdict
    summary = (
        f"only a rule that is newer than the commit ignores {listed(hidden)}. "
        "If that is as it should be, add --protect '!PATTERN' for those files"
    )
    return attrs.evolve(verdict, status=Status.OPEN, summary=summary, question=summary)


def _lacks_baselines(contract: Contract, kinds: Sequence[CheckKind]) -> bool:
    return any(each.baseline is None and takes_baseline(each, kinds) for each in contract.checks)
