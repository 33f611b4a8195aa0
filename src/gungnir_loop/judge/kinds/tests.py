"""The `tests` check as a kind. It loads at every start, so it imports the rest on first use."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from gungnir_loop.checks import CheckContext, CheckKind, Result, Settings
from gungnir_loop.contract.durations import parse_duration
from gungnir_loop.contract.model import TESTS
from gungnir_loop.contract.patterns import parse_path, parse_pattern
from gungnir_loop.contract.tables import parse_setting
from gungnir_loop.runners import Runner

if TYPE_CHECKING:
    from gungnir_loop.judge.proof.experiment import Laboratory
    from gungnir_loop.syntax.language import Language


class Tests(CheckKind):
    __test__ = False
    key = TESTS
    options: ClassVar[Mapping[str, type]] = {
        "may_fail": list,
        "may_change": list,
        "expect": str,
        "paths": list,
        "report": str,
        "timeout": str,
    }

    def __init__(
        self,
        plugin_runners: Callable[[], Sequence[Runner]] = tuple,
        plugin_languages: Callable[[], Sequence["Language"]] = tuple,
    ) -> None:
        self._plugin_languages = plugin_languages
        self._plugin_runners = plugin_runners

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        if settings.get("expect", "fixed") not in ("fixed", "same"):
            raise ValueError('expect: must be "fixed", or "same" for a refactoring')
        for key in ("may_fail", "may_change", "paths"):
            if not all(isinstance(each, str) and each.strip() for each in settings.get(key, ())):
                raise ValueError(f'{key}: must be a list of patterns, like ["one*", "two*"]')
        prepared = dict(settings)
        if "paths" in settings:
            prepared["paths"] = [
                parse_setting("paths", parse_pattern, each) for each in settings["paths"]
            ]
        if "report" in settings:
            parse_setting("report", parse_path, settings["report"])
        timeout = parse_setting("timeout", parse_duration, settings.get("timeout", "10m"))
        return {**prepared, "timeout": timeout}

    def describe(self, settings: Settings) -> str:
        return f"`{settings[TESTS]}`"

    async def baseline(self, settings: Settings, context: CheckContext) -> Settings:
        from gungnir_loop.judge.proof.first_run import take_baseline

        return (await take_baseline(self.laboratory(settings, context))).to_settings()

    def warnings(self, settings: Settings) -> Sequence[str]:
        from gungnir_loop.judge.proof import baseline, terms, wording

        before = baseline.Baseline.among(settings)
        return list(wording.lock_warnings(terms.Terms.among(settings), before))

    def advice(self, settings: Settings) -> str:
        from gungnir_loop.judge.proof import baseline, terms, wording

        return wording.advice(terms.Terms.among(settings), baseline.Baseline.among(settings))

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        from gungnir_loop.judge.change.verdict import about_the_change, marked_files
        from gungnir_loop.judge.proof.baseline import Baseline
        from gungnir_loop.judge.proof.comparison import LastStage, compare
        from gungnir_loop.syntax.languages.built_in import BUILT_IN

        languages = [*self._plugin_languages(), *BUILT_IN]
        last_stage = LastStage(
            conclude=partial(about_the_change, languages=languages),
            marked_files=partial(marked_files, languages=languages),
        )
        laboratory = self.laboratory(settings, context)
        return await compare(laboratory, Baseline.among(settings), last_stage)

    def laboratory(self, settings: Settings, context: CheckContext) -> "Laboratory":
        from gungnir_loop.judge.proof.experiment import Laboratory
        from gungnir_loop.judge.proof.terms import Terms

        return Laboratory(Terms.among(settings), context, self.runners())

    def runners(self) -> list[Runner]:
        from gungnir_loop.suites.frameworks.built_in import BUILT_IN

        return list(
            {runner.name: runner for runner in (*BUILT_IN, *self._plugin_runners())}.values()
        )
