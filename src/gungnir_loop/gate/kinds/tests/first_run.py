"""The run at the lock: what passes, what fails, and what cannot make up its mind."""

from collections.abc import Mapping, Sequence

import attrs

from gungnir_loop.checks import CheckContext, NoSnapshot, Settings
from gungnir_loop.errors import UsageError
from gungnir_loop.gate.kinds.tests.baseline import Baseline
from gungnir_loop.gate.kinds.tests.changes import is_cache
from gungnir_loop.gate.kinds.tests.running import Ran, run_suite
from gungnir_loop.gate.kinds.tests.wording import why_it_cannot_run
from gungnir_loop.gate.sandbox import denials
from gungnir_loop.runners import Runner


async def take_baseline(
    settings: Settings, context: CheckContext, runners: Sequence[Runner]
) -> Baseline:
    async def run() -> Ran:
        ran = await run_suite(settings, context, runners)
        if why := why_it_cannot_run(ran, settings["timeout"]):
            raise UsageError(f"`{settings['tests']}` cannot run: {why}")
        return ran

    earlier = await _changes(context)
    first = await run()
    second = await run() if first.suite.failing else first
    written = (await _changes(context)).keys() - earlier.keys()
    return attrs.evolve(
        Baseline.of(first.suite, second.suite),
        outputs=sorted(path for path in written if not is_cache(path)),
        denial=denials.explain(first.command.output) if first.command.denied else "",
    )


async def _changes(context: CheckContext) -> Mapping[str, str]:
    try:
        return await context.locked.changes() if context.locked else {}
    except NoSnapshot as error:
        raise UsageError(
            f"the tests check needs a snapshot, and {error}; or use --check"
        ) from error
