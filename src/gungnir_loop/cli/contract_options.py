"""What `run` and `check` share: the contract options, the result files, and help in groups."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.errors import GungnirError
from gungnir_loop.results import RunResult

Command = TypeVar("Command", bound=Callable[..., Any])
_FILE = click.Path(dir_okay=False, path_type=Path)
_BEGUN_FILES = "gungnir.result_files"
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
IN_PLACE_HELP = "Use your own folder and no private view of it, as a running container needs."
no_sandbox_option = click.option(
    "--no-sandbox", is_flag=True, help="Run the commands unconfined, but still in views."
)


def repeatable(*names: str, metavar: str, help: str) -> Callable[[Command], Command]:
    """Return the decorator for an option that may be given several times."""
    return click.option(*names, metavar=metavar, multiple=True, help=f"{help} Repeatable.")


def grant_options(command: Command) -> Command:
    for *names, metavar, help in reversed(_GRANT_OPTIONS):
        command = repeatable(*names, metavar=metavar, help=help)(command)
    return command


def contract_options(command: Command) -> Command:
    """Add the options that make up a contract, and those that name result files."""
    options: list[Callable[[Command], Command]] = [
        repeatable(
            "--tests",
            metavar="CMD",
            help="Your test command. A test must fail before the work and pass after it.",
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
    """Remove the contract's options from `given`, and return them."""
    return ContractOptions(**{name: given.pop(name) for name in (*PROOF, *SANDBOX)}, **more)


class _ResultFile(NamedTuple):
    write_result: Callable[[RunResult], None]
    write_error: Callable[[str], None]


def hold_result_files(given: dict[str, Any]) -> list[Callable[[RunResult], None]]:
    """Take the result files' options out of `given`, and return what writes the result into each.

    While the command holds them open, they count as the command's own output and not as work.
    """
    paths = [given.pop(name) for name in _RESULT_FILES]
    context = click.get_current_context()
    files = context.meta[_BEGUN_FILES] = _begin_result_files(*paths)
    for path in filter(None, paths):
        context.with_resource(path.open("ab"))

    def write_result(file: _ResultFile, result: RunResult) -> None:
        file.write_result(result)
        files.remove(file)  # A later error must not replace the verdict.

    return [partial(write_result, file) for file in files]


def _begin_result_files(junit: Path | None, markdown: Path | None) -> list[_ResultFile]:
    """Write each result file as unfinished, and return the functions that will finish it.

    An earlier run's verdict thus cannot outlive a run that is killed.
    """
    files = []
    if junit is not None:
        # This is slow to import.
        from gungnir_loop.report.junit import begin_junit, fail_junit, finish_junit

        begin_junit(junit)
        files.append(_ResultFile(partial(finish_junit, junit), partial(fail_junit, junit)))
    if markdown is not None:
        from gungnir_loop.report.markdown import MarkdownFile

        page = MarkdownFile(markdown)
        files.append(_ResultFile(page.write_result, page.write_error))
    return files


def _write_error(files: Sequence[_ResultFile], error: Exception) -> None:
    """Name the error in each file. A file that cannot be written must not hide it."""
    cause = error.format_message() if isinstance(error, click.ClickException) else str(error)
    for file in files:
        with contextlib.suppress(GungnirError):
            file.write_error(cause)


class JudgingCommand(click.Command):
    """A command whose help is in groups, and whose errors reach its result files.

    `groups` has the names of the options under each heading. An empty one takes the rest.
    """

    def __init__(self, *args: Any, groups: Mapping[str, Sequence[str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._groups = groups

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the help of the options, each under the heading of its group."""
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
        """Parse the arguments, and write a usage error into the result files that they name."""
        try:
            return super().parse_args(ctx, [*args])
        except click.UsageError as error:
            # A CI system would publish the file of the run before.
            only_files = [click.Option([f"--{name}"], type=_FILE) for name in _RESULT_FILES]
            lenient = click.Command(None, params=[*only_files]).make_context(
                None, args, resilient_parsing=True, ignore_unknown_options=True
            )
            paths = map(lenient.params.get, _RESULT_FILES)
            files = _begin_result_files(*(p if isinstance(p, Path) else None for p in paths))
            _write_error(files, error)
            raise

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and write its error into the result files that it has begun."""
        try:
            return super().invoke(ctx)
        except (GungnirError, OSError, click.ClickException) as error:
            _write_error(ctx.meta.get(_BEGUN_FILES, ()), error)
            raise
