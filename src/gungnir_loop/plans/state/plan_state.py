"""All that is known of a plan. `fold.py` builds it from the ledger."""

from collections.abc import Mapping
from enum import StrEnum
from itertools import dropwhile
from typing import NamedTuple, TypeAlias

import attrs

from gungnir_loop.checks import Settings
from gungnir_loop.contract.model import Check, Contract
from gungnir_loop.contract.patterns import Bounds
from gungnir_loop.plans.model.plan import Plan, Stage
from gungnir_loop.results import Outcome, Usage, Verdict, total_of
from gungnir_loop.stored import stored


class StageStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    UNFINISHED = "unfinished"
    NEEDS_FIX = "needs-fix"
    AWAITING_REVIEW = "awaiting-review"
    DONE = "done"


class TryResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    BLOCKED = "blocked"
    SILENT = "silent"
    LIMIT = "limit"
    INTERRUPTED = "interrupted"
    ERROR = "error"


class GateResult(StrEnum):
    PASS = "pass"
    NEEDS_FIX = "needs-fix"
    NOT_APPLICABLE = "not_applicable"


@stored("ignore_rules files protect scope left", later="snapshot")
@attrs.frozen(kw_only=True)
class StageLock:
    """The workspace before some work, and what that work was forbidden to change."""

    ignore_rules: Mapping[str, str] = attrs.field(factory=dict)
    snapshot: str | None = None
    files: Mapping[str, str] = attrs.field(factory=dict)
    """As in the judge's `Lock`: the digests that overrule the snapshot, or all if there is none."""
    protect: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    scope: tuple[str, ...] | None = attrs.field(
        default=None, converter=attrs.converters.optional(tuple[str, ...])
    )
    left: Mapping[str, str | None] | None = None
    """Once another stage has worked since: the files that this one left unlike its lock."""

    @property
    def contract(self) -> Contract:
        newer = self.ignore_rules if self.protect else None
        return Contract(protect=self.protect, scope=self.scope, scope_ignores=newer)

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.contract)


class Breach(NamedTuple):
    """Two digests of a file, each None where it is absent. Its fields are stored by position."""

    locked: str | None
    left: str | None


@stored("baseline since may_fail may_change")
@attrs.frozen(kw_only=True)
class Suite:
    """The results of a `tests` check's command on one snapshot."""

    baseline: Settings
    since: str
    may_fail: tuple[str, ...] = ()
    may_change: tuple[str, ...] = ()
    """What stages have been excused since, beside what the check itself excuses."""


Suites: TypeAlias = Mapping[str, Mapping[str, Suite]]
"""By stage, then by check."""


@stored("begun passed")
class TrySuites(NamedTuple):
    """By check, each suite at the start of a try and as that try left it passing."""

    begun: Mapping[str, Suite]
    passed: Mapping[str, Suite]


@stored("since snapshot head user_edits doubtful")
@attrs.frozen(kw_only=True)
class TryWork:
    """What a try did to the workspace: the difference between two snapshots."""

    since: str
    snapshot: str
    head: str | None = None
    """The git commit that was checked out at its start."""
    user_edits: tuple[str, ...] = ()
    """Paths that somebody else changed while it ran."""
    doubtful: tuple[str, ...] = ()
    """Paths written after the last record of a try that was killed. They may be the user's."""


@stored("number model outcome reason usage kept")
@attrs.frozen(kw_only=True)
class AttemptSummary:
    """One attempt of a try, in brief. The rest is in the stream of the try's run."""

    number: int
    model: str | None
    outcome: Outcome | None
    reason: str
    usage: Usage
    kept: bool


@attrs.frozen(kw_only=True)
class Try:
    """One run of one stage. Its `session` is that of its first attempt, and the run's id."""

    stage: str
    number: int
    started: float
    locks: Mapping[str, StageLock] = attrs.field(factory=dict, repr=False)
    """The stages' locks that change once its session starts."""
    session: str | None = None
    result: TryResult | None = None
    reason: str = ""
    answer: str = ""
    verdicts: tuple[Verdict, ...] = ()
    usage: Usage = attrs.field(factory=Usage)
    heartbeat: float = 0
    """The time of its session's last event."""
    work: TryWork | None = None
    """None if it has no snapshots."""
    attempts: tuple[AttemptSummary, ...] = ()
    """Empty unless it had several."""
    undone: bool = False


@attrs.frozen(kw_only=True)
class Progress:
    """How far one stage has come."""

    passed: bool = False
    reviewed: bool = False
    broken: bool = False
    """It passed, and a later rerun of its checks did not."""
    setback: bool = False
    """Its next try spends a retry."""
    next_try_is_free: bool = False
    """A replan came after it broke, so that the try which mends it spends no retry."""
    retries: int = 0
    blocks: int = 0
    tries_before: int = 0
    """The tries made under its id for another task, which its limits do not count."""
    evidence: tuple[Verdict, ...] = ()
    """The latest verdict of each check."""
    left_open: bool = False
    """It passed with a verdict that only a person can settle."""
    followed: bool = False
    """Another stage has worked since it passed, so its `stage_only` checks no longer hold."""


@stored("stage passed reviewer blockers majors minors category finding note")
@attrs.frozen(kw_only=True)
class Review:
    """A person's judgement of a stage, or of the whole plan."""

    stage: str | None
    """None for a review of the whole plan."""
    passed: bool
    reviewer: str
    blockers: int = 0
    majors: int = 0
    minors: int = 0
    category: str | None = None
    finding: str | None = None
    note: str = ""

    @property
    def closes_one_finding(self) -> bool:
        return self.passed and self.finding is not None


@stored("name review open")
@attrs.frozen(kw_only=True)
class Finding:
    """Something that a review found, which stays open until a later review closes it."""

    name: str
    review: Review
    open: bool = True

    @property
    def blocks(self) -> bool:
        """Tell whether this finding holds the work up.

        Minors that came with a pass are only risks.
        """
        return self.open and not self.review.passed


@stored("stages keys digest fault during")
@attrs.frozen(kw_only=True)
class Edit:
    """How `plan.toml` differs from the plan in force."""

    stages: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    keys: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    digest: str | None = None
    fault: str | None = None
    during: str | None = None
    """The stage whose session was open when it came about."""


@stored("accepted reviewer cause impact decision")
@attrs.frozen(kw_only=True)
class Deviation:
    """A person's decision on a change of the plan itself."""

    accepted: bool
    reviewer: str
    cause: str
    impact: str
    decision: str


@stored("result stages goal claim required_evidence claimant verifier open_items altered")
@attrs.frozen(kw_only=True)
class Verification:
    """One rerun of checks with no model."""

    result: GateResult = attrs.field(converter=GateResult)
    stages: Mapping[str, GateResult]
    goal: str
    claim: str
    required_evidence: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    claimant: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    verifier: str | None
    open_items: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    altered: str | None
    """How protected files differ from their lock. Checks that ran on them prove nothing."""


@attrs.frozen(kw_only=True)
class PlanState:
    """What a plan's events fold to."""

    id: str = ""
    workspace: str = ""
    locked: Plan | None = None
    text: str = attrs.field(default="", repr=False)
    """`plan.toml` as it was locked or last accepted."""
    events: int = 0
    progress: Mapping[str, Progress] = attrs.field(factory=dict)
    tries: tuple[Try, ...] = ()
    options: tuple[str, ...] = ()
    """The model options and writable paths of the latest try."""
    trouble: str | None = None
    """Why the latest try got no session."""
    protected: StageLock = attrs.field(factory=StageLock, repr=False)
    """The ignore rules and the plan's protected files, at the lock or as a person accepted them."""
    locks: Mapping[str, StageLock] = attrs.field(factory=dict, repr=False)
    """The lock of each stage whose work has not passed."""
    baselines: Mapping[str, Mapping[str, Settings]] = attrs.field(factory=dict)
    """By stage, then by check."""
    carried: Mapping[str, Settings] = attrs.field(factory=dict)
    """Baselines that wait for a stage to pass against them: the plan's own, and a replan's."""
    suites_begun: Suites = attrs.field(factory=dict, repr=False)
    """The suites as they were at the start of the work that must show a witness."""
    suites_passed: Suites = attrs.field(factory=dict, repr=False)
    """The suites as each stage left them when it passed."""
    breaches: Mapping[str, Breach] = attrs.field(factory=dict, repr=False)
    """Protected files that unfinished work had altered when a replan came, by path."""
    reviews: tuple[Review, ...] = ()
    findings: tuple[Finding, ...] = ()
    new_classes_running: int = 0
    whole_reviewed: bool = False
    replan: str | None = None
    """A trigger that holds until a review answers it."""
    edit: Edit | None = None
    deviations: tuple[Deviation, ...] = ()
    final_gate: Verification | None = None
    """The latest that applied, if no work or change of plan came after it."""
    archived: bool = False
    before_undo: "PlanState | None" = attrs.field(default=None, repr=False)
    """The state before the latest undo, until more work or another decision follows."""
    undo_changed_files: bool = False

    @property
    def plan(self) -> Plan:
        assert self.locked is not None
        return self.locked

    @property
    def open_try(self) -> Try | None:
        """Return the try that has begun and has no result yet."""
        return self.tries[-1] if self.tries and self.tries[-1].result is None else None

    def tries_of(self, stage_id: str) -> list[Try]:
        return [each for each in self.tries if each.stage == stage_id]

    def last_try(self, stage_id: str) -> Try | None:
        """Return a stage's latest try that was not undone."""
        return next((each for each in reversed(self.tries_of(stage_id)) if not each.undone), None)

    def tries_since(self, stage_id: str | None) -> list[Try]:
        """Return the tries from that stage's first, or else the plan's, without undone ones."""
        kept = (each for each in self.tries if not each.undone)
        return list(dropwhile(lambda each: stage_id not in (None, each.stage), kept))

    def can_undo(self, stage_id: str | None) -> bool:
        """Tell whether that stage, or the plan, has done work whose tries all have snapshots."""
        settled = [each for each in self.tries_since(stage_id) if each.result is not None]
        return bool(settled) and all(each.work for each in settled)

    def sessions(self, stage_id: str) -> list[str]:
        return [each.session for each in self.tries_of(stage_id) if each.session]

    def usage(self, stage_id: str | None = None, after_tries: int = 0) -> Usage:
        """Return what a stage's tries, or all tries, have used, less the first `after_tries`."""
        used = [each.usage for each in self.tries if stage_id in (None, each.stage)][after_tries:]
        return total_of(used)

    def contract_of(self, stage: Stage) -> Contract:
        """Return a stage's contract, without the checks that a later stage was free to undo."""
        lapsed = stage.stage_only if self.progress[stage.id].followed else ()
        checks = tuple(check for check in stage.contract.checks if check.name not in lapsed)
        return attrs.evolve(stage.contract, checks=checks)

    def checks_to_rerun(self, stage: Stage) -> list[Check]:
        holding = self.contract_of(stage).checks
        return [check for check in stage.repeatable_checks if check in holding]

    def blocking_findings(self, stage_id: str | None) -> list[Finding]:
        return [each for each in self.findings if each.blocks and each.review.stage == stage_id]

    def status(self, stage_id: str) -> StageStatus:
        """Work out a stage's status from its tries, its progress and its reviews."""
        progress = self.progress[stage_id]
        if self.open_try is not None and self.open_try.stage == stage_id:
            return StageStatus.RUNNING
        if progress.setback or progress.broken:
            return StageStatus.NEEDS_FIX
        if not progress.passed:
            return StageStatus.UNFINISHED if self.last_try(stage_id) else StageStatus.PENDING
        needs_review = self.plan.stage(stage_id).needs_review or progress.left_open
        if (needs_review and not progress.reviewed) or self.blocking_findings(stage_id):
            return StageStatus.AWAITING_REVIEW
        return StageStatus.DONE

    def stages_with(self, *statuses: StageStatus) -> list[Stage]:
        return [stage for stage in self.plan.stages if self.status(stage.id) in statuses]

    @property
    def all_done(self) -> bool:
        return len(self.stages_with(StageStatus.DONE)) == len(self.plan.stages)

    @property
    def awaits_whole_review(self) -> bool:
        frozen = self.plan.lifecycle is not None and not self.whole_reviewed
        return frozen or bool(self.blocking_findings(None))

    @property
    def final_gate_applies(self) -> bool:
        """Tell whether all the work is claimed and reviewed, though some may have broken since."""
        mended = {name: attrs.evolve(each, broken=False) for name, each in self.progress.items()}
        return attrs.evolve(self, progress=mended).all_done and not self.awaits_whole_review

    @property
    def proven(self) -> bool:
        passed = self.final_gate is not None and self.final_gate.result is GateResult.PASS
        return passed and self.all_done and not self.awaits_whole_review
