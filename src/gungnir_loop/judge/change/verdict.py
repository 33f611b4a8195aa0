"""The last stage of a `tests` check. It takes up only what passes, or lacks just a witness."""

from collections.abc import Sequence

import attrs
from anyio import to_thread

from gungnir_loop.checks import Result, ReviewItem, Status
from gungnir_loop.judge.change.examining import Examined, examine
from gungnir_loop.judge.change.reading import read_change
from gungnir_loop.judge.change.signs import adds_an_idle_test
from gungnir_loop.judge.proof.comparing import JudgedClaim
from gungnir_loop.judge.proof.sorting import is_settings_file
from gungnir_loop.judge.proof.terms import FIXED, KEPT
from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.source import language_of


async def about_the_change(claim: JudgedClaim, languages: Sequence[Language]) -> Result:
    laboratory, evidence, findings = claim.laboratory, claim.evidence, claim.findings
    terms, changes, result = laboratory.terms, evidence.changes, await claim.result()
    excused = attrs.evolve(claim, findings=attrs.evolve(findings, lacks_witness=False))
    # A test that turned green without a confirmed cause shows that more changed than we see.
    may_be_unbroken = (
        terms.may_be_unbroken
        and result.status is Status.OPEN
        and excused.findings.status is Status.PASS
        and not (evidence.outside or evidence.unconfirmed)
    )
    if terms.expect == KEPT or not (result.status is Status.PASS or may_be_unbroken):
        return result
    tests = set(changes.tests).difference(changes.settings)
    helpers = [
        path
        for path in set(changes.tests) - tests
        if language_of(path, languages) and not is_settings_file(path)
    ]
    change = await read_change(
        laboratory.files, laboratory.context, languages, tests, helpers, changes.outputs
    )
    if may_be_unbroken:
        if change.has_code or await to_thread.run_sync(adds_an_idle_test, evidence):
            return result
        result = await excused.result()
        summary = f"no code changed; {result.summary}"
        return attrs.evolve(result, summary=summary, unbroken=True, review=change.beyond_tests())

    async def examined(claim: JudgedClaim) -> Examined:
        witnesses = claim.findings.witnesses if terms.expect == FIXED else ()
        return await examine(laboratory, change, evidence.after, witnesses, claim.seconds)

    review, shallow = await examined(claim)
    if shallow and (wider := await claim.with_every_witness()).findings != findings:
        result, (review, shallow) = await wider.result(), await examined(wider)
    result = attrs.evolve(result, review=review)
    return _without_a_witness(result, shallow, sorted(changes.code)) if shallow else result


def _without_a_witness(result: Result, why: str, paths: Sequence[str]) -> Result:
    """Hold the work for review, since its new tests do not exercise the change."""
    item = ReviewItem(
        "shallow",
        "the new tests",
        detail=f"{why}, so nothing shows that it works",
        question=f"A test fails without your change, but {why}. Add a test that runs the changed "
        "code and asserts what it does, and finish any stub",
        paths=tuple(paths),
    )
    tests = [row._replace(note="") if row.note == "witness" else row for row in result.tests]
    return attrs.evolve(result, tests=tests).held_for([item])
