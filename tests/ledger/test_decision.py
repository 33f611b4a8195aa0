"""What follows from a judged claim, with no host and no check."""

import pytest

from gungnir_loop.checks import ReviewItem
from gungnir_loop.contract.model import Check, Contract, Limits
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger import events
from gungnir_loop.ledger.decision import Objection, decide, declared_blocked
from gungnir_loop.ledger.run_fold import apply
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.results import Verdict

CHANGED = ReviewItem("altered", "test_a", "it expects another value", "Did you mean to?")


class Run:
    """Records each claim and what the model is told of it, as a supervisor does."""

    def __init__(self, kind="run", **limits):
        checks = (Check(kind=kind, name="it", description="", settings={}),) if kind else ()
        contract = Contract(checks=checks, limits=Limits(**limits))
        self.kind = kind
        self.state = apply(RunState(), events.Locked(contract, "/w", Lock({}, {}, "old")))

    def claim(self, status, works=True, snapshot="new", **verdict):
        """Return the kind of notice that follows, or the ending's label and cause."""
        verdicts = (Verdict(name="it", kind=self.kind, status=status, **verdict),)
        for event in (events.Claimed(follows_work=works), events.Judged(verdicts, None, snapshot)):
            self.state = apply(self.state, event)
        decision = decide(self.state)
        if isinstance(decision, Objection):
            self.state = apply(self.state, events.Notified("root", *decision))
            return decision.kind
        return decision.label, decision.cause


def test_with_nothing_to_check_a_claim_is_completed_and_not_proven():
    assert decide(Run(kind=None).state).outcome == "completed"


@pytest.mark.parametrize(("snapshot", "label"), [("new", "proven"), ("old", "unbroken")])
def test_a_pass_is_a_proof_only_if_a_file_changed(snapshot, label):
    assert Run().claim("pass", snapshot=snapshot) == (label, None)


def test_a_check_that_could_not_run_is_not_blamed_on_the_model():
    assert Run().claim("inconclusive") == ("blocked", "inconclusive")


def test_refusals_run_out():
    run = Run(refusals=2)
    assert [run.claim("fail") for _ in range(3)] == ["refusal", "refusal", ("failed", "refusals")]


def test_a_refusal_after_progress_is_free_but_going_back_and_forth_is_not():
    run = Run(refusals=1)
    assert [run.claim("fail", failures=n) for n in (5, 4, 3)] == ["refusal"] * 3
    assert run.claim("fail", failures=4) == ("failed", "refusals")


def test_a_model_that_does_nothing_after_a_refusal_has_given_up():
    run = Run()
    assert [run.claim("fail"), run.claim("fail", works=False)] == ["refusal", ("failed", "gave-up")]


def test_an_answer_in_the_wrong_format_is_sent_back_once():
    run = Run(kind="answer")
    assert run.claim("fail") == "review"
    assert run.claim("fail")[0] == "failed"


def test_an_item_is_asked_about_once_and_not_at_all_if_the_model_gave_its_reason():
    run = Run(kind="tests")
    assert run.claim("open", items=(CHANGED,)) == "question"
    assert run.claim("open", items=(CHANGED,)) == ("needs review", "open")
    declared = CHANGED._replace(reason="the task changes it")
    assert Run(kind="tests").claim("open", items=(declared,)) == ("needs review", "open")


def test_only_a_line_that_starts_with_blocked_ends_the_run():
    assert declared_blocked("I tried.\n**Blocked:** no database").reason == "no database"
    assert declared_blocked("The call was blocked: I have mended that.") is None
