"""`python -m benchmarks patches`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click

from benchmarks.arms.table import wilson_interval
from benchmarks.history.records import Records
from benchmarks.history.table import heading, row
from benchmarks.patches.replay import JudgedPatch, Replay, Task
from gungnir_loop.errors import UsageError

_WAYS: dict[str, Callable[[JudgedPatch], bool]] = {
    "Anything": lambda _: True,
    "Exit status": lambda judged: judged.exits_0,
    "`--tests`": lambda judged: judged.proven,
    "`--tests` and the exam": lambda judged: judged.proven and judged.exam != "open",
}


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def patches(folder: Path) -> None:
    """Judge the agents' patches in each task's folder under FOLDER. Run it again to resume."""
    folder, results = folder.resolve(), []
    try:
        for task in [*map(Task.read, sorted(folder.glob("*/task.toml")))]:
            for agent, judged in Replay(task, Records(folder), folder / "replay").results():
                told = f"{judged.reason}. {judged.exam_reason}" if judged else "it does not apply"
                click.echo(f"{task.folder.name} {agent}: {told}", err=True)
                results += [(judged, task.solved[agent])] if judged else []
    except UsageError as error:
        raise click.ClickException(str(error)) from error
    if not results:
        raise click.ClickException(f"{folder} holds no TASK/task.toml with a patch that applies")
    click.echo("\n".join(report(results)))


def report(results: Sequence[tuple[JudgedPatch, bool]]) -> Iterator[str]:
    """Each result comes with whether it truly solved its task."""
    groups = {
        "All": results,
        "With tests": [each for each in results if each[0].brings_tests],
        "Without tests": [each for each in results if not each[0].brings_tests],
    }
    yield heading("Patches", "Accepted by", "Solved, of those accepted", "True solutions held back")
    for name, group in groups.items():
        solutions = [judged for judged, solved in group if solved]
        for way, accepts in _WAYS.items() if group else ():
            accepted = [solved for judged, solved in group if accepts(judged)]
            held_back = [not accepts(judged) for judged in solutions]
            yield row(name, way, _share(accepted), _share(held_back))
    examined = sum(bool(judged.exam) for judged, _ in results)
    yield f"\nAnother agent's tests counted for {examined}. In brackets, Wilson's 95% intervals."


def _share(facts: Sequence[bool]) -> str:
    if not facts:
        return "none"
    count, total = sum(facts), len(facts)
    low, high = wilson_interval(count, total)
    return f"{count} of {total}, {count / total:.0%} ({low:.0%} to {high:.0%})"
