"""What `run` and `check` share: the contract options, the result files, and help in groups."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.results import RunResult

Command = TypeVar("Command", bound=Callable[..., Any])
_FILE = click.Path(dir_okay=False, path_type=Path)
PROOF = (
    "tests",
    "may_fail",
    "may_change",
    "expect",
    "checks",
    "protect",
    "contract",
    "no_contract",
)
_GRANT_OPTIONS = (
    ("--writable", "PATH", "One more path that commands may write."),
    ("--readable", "PATH", "A store of credentials, such as ~/.aws, that commands may read."),
    ("--env", "pass_env", "NAME", "A variable that checks get, though it is named like a secret."),
)
GRANTS = ("writable", "readable", "pass_env")
SANDBOX = (*GRANTS, "in_place")
_RESULT_FILES = ("junit", "markdown")
IN_PLACE_HELP = "Use your own folder and no private view of it, as a command in Docker needs."


def repeatable(*names: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, metavar=metavar, multiple=True, help=f"{help} Repeatable.")


def grant_options(command: Command) -> Command:
    for *names, metavar, help in reversed(_GRANT_OPTIONS):
        command = repeatable(*names, metavar=metavar, help=help)(command)
    return command


def contract_options(command: Command) -> Command:
    options: list[Callable[[Command], Command]] = [
        repeatable(
            "--tests",
            metavar="CMD",
            help="Your test command. A test must fail before and pass after, and none may be bent.",
        ),
        repeatable("--may-fail", metavar="GLOB", help="Excuse tests that fail already."),
        repeatable("--may-change", metavar="GLOB", help="Tests that may be altered or removed."),
        click.option(
            "--expect",
            type=click.Choice(["fixed", "same"]),
            help="With same, a refactoring: no test needs to fail before.",
        ),
        repeatable("--check", "checks", metavar="CMD", help="A command that must exit 0."),
        repeatable("--protect", metavar="GLOB", help="Paths that must not change."),
        click.option(
            "--contract",
            type=_FILE,
            help="A file to use in place of gungnir.toml.",
        ),
        click.option("--no-contract", is_flag=True, help="Ignore gungnir.toml."),
        grant_options,
        click.option("--in-place", is_flag=True, help=IN_PLACE_HELP),
        click.option("--junit", type=_FILE, help="Write the checks and the outcome as JUnit XML."),
        click.option("--markdown", type=_FILE, help="Write the verdict for a pull request."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def take_contract_options(given: dict[str, Any], **more: Any) -> ContractOptions:
    """Removes them from `given`."""
    return ContractOptions(**{name: given.pop(name) for name in (*PROOF, *SANDBOX)}, **more)


def hold_result_files(given: dict[str, Any]) -> list[Callable[[RunResult], None]]:
    """Removes their options from `given`, and gives what writes the result into each.

    While the command holds them open, they count as the command's own output and not as work.
    """
    paths = [given.pop(name) for name in _RESULT_FILES]
    writers = _begin_result_files(*paths)
    for path in filter(None, paths):
        click.get_current_context().with_resource(path.open("ab"))
    return writers


def _begin_result_files(
    junit: Path | None, markdown: Path | None
) -> list[Callable[[RunResult], None]]:
    writers: list[Callable[[RunResult], None]] = []
    if junit is not None:
        from gungnir_loop.report.junit import begin_junit, finish_junit  # slow to import

        begin_junit(junit)
        writers.append(partial(finish_junit, junit))
    if markdown is not None:
        from gungnir_loop.report.markdown import begin_markdown

        writers.append(begin_markdown(markdown))
    return writers


class JudgingCommand(click.Command):
    """`groups` has the names of the options under each heading. An empty one takes the rest."""

    def __init__(self, *args: Any, groups: Mapping[str, Sequence[str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._groups = groups

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {
            option.name: row
            for option in self.get_params(ctx)
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx))
        }
        named = {
            heading: [rows.pop(name) for name in names] for heading, names in self._groups.items()
        }
        for heading, group in named.items():
            with formatter.section(heading):
                formatter.write_dl(group or list(rows.values()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, [*args])
        except click.UsageError:
            # A CI system would publish the file of the run before.
            only_files = [click.Option([f"--{name}"], type=_FILE) for name in _RESULT_FILES]
            lenient = click.Command(None, params=[*only_files]).make_context(
                None, args, resilient_parsing=True, ignore_unknown_options=True
            )
            paths = map(lenient.params.get, _RESULT_FILES)
            _begin_result_files(*(path if isinstance(path, Path) else None for path in paths))
            raise
