"""The last stage of a `tests` check. It takes up the work that no test has refused.

Work that already needs review is examined too, since accepting it runs nothing more.
"""

from collections.abc import Mapping, Sequence

import attrs
from anyio import to_thread

from gungnir_loop.checks import Result, ReviewItem, Status
from gungnir_loop.judge.change.code_change import CodeChange, read_change
from gungnir_loop.judge.change.examination import Examined, examine, gaps_in_old_tests
from gungnir_loop.judge.change.fitted_code import FittedCode
from gungnir_loop.judge.change.kept_database import why_the_schema_is_no_witness
from gungnir_loop.judge.change.notes import MOST_WITNESSES, adds_an_idle_test
from gungnir_loop.judge.change.probes import with_marks
from gungnir_loop.judge.change.suite_sources import SuiteSources, read_suite
from gungnir_loop.judge.change.suspicions import exit_status_items, fitted_code_items
from gungnir_loop.judge.proof.classifier import is_settings_file
from gungnir_loop.judge.proof.comparison import JudgedClaim
from gungnir_loop.judge.proof.dropped import Successors
from gungnir_loop.judge.proof.embedded import fresh_embedded_tests
from gungnir_loop.judge.proof.evidence import Evidence, SortedChanges
from gungnir_loop.judge.proof.experiment import Laboratory
from gungnir_loop.judge.proof.terms import FIXED, KEPT
from gungnir_loop.suites.conventions import is_source
from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.source import language_of
from gungnir_loop.text import listed


async def about_the_change(claim: JudgedClaim, languages: Sequence[Language]) -> Result:
    """Add to the result of the tests what the change itself shows."""
    result = await claim.result()
    if claim.laboratory.terms.expect == KEPT or result.status not in (Status.PASS, Status.OPEN):
        return result
    change = await _read(claim.laboratory, claim.evidence.changes, languages)
    fitted = FittedCode(change.sources)
    served = await to_thread.run_sync(_tests_served, claim.evidence)
    needs_all = await to_thread.run_sync(fitted.changes_a_helper)
    tests = await read_suite(claim, languages, None if needs_all else served)
    items = await fitted_code_items(claim, fitted, tests, served)
    if claim.findings.lacks_witness:
        result = await _without_a_witness(claim, change, result)
    else:
        result = await _examined(claim, change, tests, result)
    # Work that is held for want of a witness gains nothing by a doubt about its tests.
    if result.status is Status.PASS or not claim.findings.lacks_witness:
        items += await to_thread.run_sync(exit_status_items, claim, change)
    return result.held_for(items)


async def marked_files(
    laboratory: Laboratory, changes: SortedChanges, languages: Sequence[Language]
) -> Mapping[str, bytes]:
    """Return the changed files with the marks that show which lines the witnesses run."""
    change = await _read(laboratory, changes, languages)
    return await to_thread.run_sync(lambda: with_marks(change.sites(), laboratory.marks_folder)[0])


def _tests_served(evidence: Evidence) -> list[str]:
    """Return the witnesses, and the other tests that the work had to make pass.

    One honest witness is enough for a proof, and the code may still be fitted to the next.
    """
    before, after = evidence.before, evidence.after
    mended = [test for test in after.passing if test and before.fails(test)]
    written = Successors(evidence.changes, before, after).new_or_rewritten()
    inline = sorted(fresh_embedded_tests(evidence).intersection(after.passing))
    return list(dict.fromkeys([*evidence.confirmed, *mended, *written, *inline]))[:MOST_WITNESSES]


async def _read(
    laboratory: Laboratory, changes: SortedChanges, languages: Sequence[Language]
) -> CodeChange:
    """Read the changed files, telling the tests and their helpers from the code."""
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
        return _unbroken(excused, "no code changed")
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


async def _examined(
    claim: JudgedClaim, change: CodeChange, tests: SuiteSources, result: Result
) -> Result:
    """Examine work that has a witness, or of which the user expects none."""
    laboratory, findings = claim.laboratory, claim.findings

    async def examined(claim: JudgedClaim) -> Examined:
        witnesses = claim.findings.witnesses if laboratory.terms.expect == FIXED else ()
        if witnesses and (why := await why_the_schema_is_no_witness(claim, change)):
            return Examined(change.beyond_tests(), why)
        after = claim.evidence.after
        return await examine(laboratory, change, after, tests, witnesses, claim.seconds)

    found = await examined(claim)
    if found.shallow and (wider := await claim.with_every_witness()).findings != findings:
        result, found = await wider.result(), await examined(wider)
    result, paths = attrs.evolve(result, review=found.review), sorted(claim.evidence.changes.code)
    if found.shallow:
        return _as_shallow(result, found.shallow, paths)
    if not findings.witnesses and (found.none_ran or _opened_none_of(change, claim)):
        return _as_untested(result, paths)
    return attrs.evolve(result, unbroken=not findings.witnesses)


def _opened_none_of(change: CodeChange, claim: JudgedClaim) -> bool:
    """Tell whether the suite read none of the changed source files, in whatever language."""
    code = {each.new.path for each in change.sources if each.touches_code}
    code.update(path for path, (_, new) in change.unread.items() if new and is_source(path))
    return bool(code) and claim.opened is not None and code.isdisjoint(claim.opened)


def _as_untested(result: Result, paths: Sequence[str]) -> Result:
    """Hold the work for review, since the tests would pass whatever it did to the code."""
    detail = (
        f"no test ran the changed code in {listed(paths)}. The tests may not cover it, or may use "
        "a server or a build that is not made from these files"
    )
    return result.held_for([ReviewItem("untested", "", detail, paths=tuple(paths))])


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
