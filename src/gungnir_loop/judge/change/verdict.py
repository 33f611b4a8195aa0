"""The last stage of a `tests` check. It takes up the work that no test has refused.

Work that already needs review is examined too, since accepting it runs nothing more.
"""

from collections.abc import Sequence

import attrs
from anyio import to_thread

from gungnir_loop.checks import Result, ReviewItem, Status
from gungnir_loop.judge.change.examining import Examined, examine, gaps_in_old_tests
from gungnir_loop.judge.change.reading import CodeChange, read_change
from gungnir_loop.judge.change.signs import adds_an_idle_test
from gungnir_loop.judge.proof.comparing import JudgedClaim
from gungnir_loop.judge.proof.embedded import fresh_embedded_tests
from gungnir_loop.judge.proof.sorting import is_settings_file
from gungnir_loop.judge.proof.terms import FIXED, KEPT
from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.source import language_of


async def about_the_change(claim: JudgedClaim, languages: Sequence[Language]) -> Result:
    """Add to the result of the tests what the change itself shows."""
    result = await claim.result()
    if claim.laboratory.terms.expect == KEPT or result.status not in (Status.PASS, Status.OPEN):
        return result
    change = await _read(claim, languages)
    if claim.findings.lacks_witness:
        return await _without_a_witness(claim, change, result)
    return await _examined(claim, change, result)


async def _read(claim: JudgedClaim, languages: Sequence[Language]) -> CodeChange:
    laboratory, changes = claim.laboratory, claim.evidence.changes
    tests = set(changes.tests).difference(changes.settings)
    helpers = [
        path
        for path in set(changes.tests) - tests
        if language_of(path, languages) and not is_settings_file(path)
    ]
    return await read_change(
        laboratory.files, laboratory.context, languages, tests, helpers, changes.outputs
    )


async def _without_a_witness(claim: JudgedClaim, change: CodeChange, held: Result) -> Result:
    """Let the work pass as unbroken if it changes no code, or only code that old tests cover."""
    evidence = claim.evidence
    # A test that turned green without a confirmed cause shows that more changed than we see.
    if not claim.laboratory.terms.may_be_unbroken or evidence.outside or evidence.unconfirmed:
        return held
    if await to_thread.run_sync(adds_an_idle_test, evidence):
        return held
    findings = attrs.evolve(claim.findings, lacks_witness=False)
    excused = await attrs.evolve(claim, findings=findings).result()
    excused = attrs.evolve(excused, review=change.beyond_tests())
    if not change.has_code:
        return excused if excused.items else _unbroken(excused, "no code changed")
    if excused.items or not await to_thread.run_sync(_can_be_covered, claim, change):
        return held
    if gaps := await gaps_in_old_tests(claim.laboratory, change, evidence, claim.seconds):
        return attrs.evolve(held, review=[*gaps, *excused.review])
    return _unbroken(excused, "the old tests run all the changed code")


def _can_be_covered(claim: JudgedClaim, change: CodeChange) -> bool:
    """Tell whether marks in the changed functions can speak for the whole change."""
    if change.unread or fresh_embedded_tests(claim.evidence):
        return False
    loaded = claim.evidence.after.loaded.values()
    return all(
        each.changes_only_functions()
        and (each.sites or each.redefined or any(p.endswith(f"/{each.new.path}") for p in loaded))
        for each in change.sources
        if each.touches_code
    )


def _unbroken(result: Result, why: str) -> Result:
    return attrs.evolve(result, summary=f"{why}; {result.summary}", unbroken=True)


async def _examined(claim: JudgedClaim, change: CodeChange, result: Result) -> Result:
    """Examine work that has a witness, or of which the user expects none."""
    laboratory, findings = claim.laboratory, claim.findings

    async def examined(claim: JudgedClaim) -> Examined:
        witnesses = claim.findings.witnesses if laboratory.terms.expect == FIXED else ()
        return await examine(laboratory, change, claim.evidence.after, witnesses, claim.seconds)

    review, shallow = await examined(claim)
    if shallow and (wider := await claim.with_every_witness()).findings != findings:
        result, (review, shallow) = await wider.result(), await examined(wider)
    result = attrs.evolve(result, review=review)
    return _as_shallow(result, shallow, sorted(claim.evidence.changes.code)) if shallow else result


def _as_shallow(result: Result, why: str, paths: Sequence[str]) -> Result:
    """Hold the work for review, since its new tests do not exercise the change."""
    item = ReviewItem(
        "shallow",
        "",
        detail=f"{why}, so nothing shows that it works",
        question=f"A test fails without your change, but {why}. Add a test that runs the changed "
        "code and asserts what it does, and finish any stub",
        paths=tuple(paths),
    )
    tests = [row._replace(note="") if row.note == "witness" else row for row in result.tests]
    return attrs.evolve(result, tests=tests).held_for([item])
