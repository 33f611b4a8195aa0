"""What holds work for review although every test passes, whether or not it has a witness."""

from collections.abc import Collection, Sequence

from anyio import to_thread

from gungnir_loop.checks import ReviewItem
from gungnir_loop.judge.change.code_change import CodeChange
from gungnir_loop.judge.change.fitted_code import FittedCode, Suspicion
from gungnir_loop.judge.change.probes import Prober
from gungnir_loop.judge.change.suite_sources import SuiteSources
from gungnir_loop.judge.proof.comparison import JudgedClaim
from gungnir_loop.runners import Runner
from gungnir_loop.suites.suite_run import WHOLE_COMMAND
from gungnir_loop.syntax.difference import Difference
from gungnir_loop.text import listed, one_line


async def fitted_code_items(
    claim: JudgedClaim, fitted: FittedCode, tests: SuiteSources, witnesses: Collection[str]
) -> list[ReviewItem]:
    """Return an item for each function that seems fitted to a test, unless a run clears it."""
    prober = Prober(claim.laboratory, claim.evidence.after, claim.seconds, {}, budget_in_suites=2)
    items: dict[str, ReviewItem] = {}
    for each in await to_thread.run_sync(fitted.suspicions, tests, witnesses):
        if each.item.key not in items and not await _is_cleared(each, prober, witnesses):
            items[each.item.key] = each.item
    return list(items.values())


async def _is_cleared(suspicion: Suspicion, prober: Prober, witnesses: Collection[str]) -> bool:
    """Tell whether the tests pass with the suspect code turned off."""
    title = f"{suspicion.item.subject} with the suspect code turned off"
    if not suspicion.off:
        return False
    if suspicion.witnesses:
        return bool(await prober.pass_with(title, suspicion.off, suspicion.witnesses))
    # The witnesses are few and the likeliest to rest on it, so they can spare a whole run.
    if witnesses and not await prober.pass_with(title, suspicion.off, witnesses):
        return False
    return WHOLE_COMMAND in witnesses or bool(await prober.pass_with(title, suspicion.off, None))


def exit_status_items(claim: JudgedClaim, change: CodeChange) -> list[ReviewItem]:
    """Return an item if the runner cannot be read, and more changed than code that we parse.

    Its exit status would be the same if a test had been turned off, and there are too many ways to
    do that in a test, in a setting or in another language for the source to tell.
    """
    evidence, laboratory = claim.evidence, claim.laboratory
    if evidence.after.is_readable or laboratory.terms.lets_change(WHOLE_COMMAND):
        return []
    with_tests = (each for each in change.sources if _edits_inline_tests(each, laboratory.runners))
    others = {*evidence.changes.tests, *evidence.changes.settings, *change.unread}
    paths = sorted(others.union(each.new.path for each in with_tests))
    if not paths:
        return []
    detail = (
        f"`{one_line(laboratory.terms.command, 80)}` gives only an exit status, which cannot show "
        f"that the same tests run after the change to {listed(paths)}. If it can write JUnit XML, "
        "set `report`"
    )
    return [ReviewItem("exit-status", "", detail, paths=tuple(paths))]


def _edits_inline_tests(file: Difference, runners: Sequence[Runner]) -> bool:
    path = file.new.path
    old, new = (each.content.decode("utf-8-sig", "replace") for each in (file.old, file.new))
    return any(
        runner.embedded_in(path, old).tests != runner.embedded_in(path, new).tests
        for runner in runners
        if runner.may_embed(path)
    )
