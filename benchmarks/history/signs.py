"""`python -m benchmarks signs`: how often honest commits look fitted to their tests.

It reads commits and runs nothing. So it takes every new or edited test for a witness, and no
experiment clears a suspicion.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
import pygit2

from benchmarks.history.commits import is_product_source, is_test_file
from benchmarks.history.table import heading, row
from gungnir_loop.checks import ReviewItem
from gungnir_loop.judge.change.fitted_code import FittedCode
from gungnir_loop.judge.change.suite_sources import SuiteSources
from gungnir_loop.syntax.difference import Difference
from gungnir_loop.syntax.languages.built_in import BUILT_IN
from gungnir_loop.syntax.source import language_of, parse
from gungnir_loop.text import one_line, printable

_KINDS = ("answer-key", "test-aware", "changed")
_is_test = is_test_file(())


@click.command()
@click.argument("repositories", nargs=-1, required=True, type=click.Path(exists=True))
@click.option("--fixes", default=100, type=click.IntRange(1), help="How many of each (100).")
def signs(repositories: tuple[str, ...], fixes: int) -> None:
    """Read the newest commits that change source and a test, and count those that look fitted."""
    rows = []
    for repository in repositories:
        read = list(islice(_fixes(pygit2.Repository(repository)), fixes))
        for commit, items in read:
            for item in items:
                click.echo(
                    printable(one_line(f"{commit} {item.detail}: {item.new}", 300)), err=True
                )
        counts = [sum(any(e.kind == kind for e in items) for _, items in read) for kind in _KINDS]
        suspected = sum(bool(items) for _, items in read)
        rows.append(row(Path(repository).name, len(read), suspected, *counts))
    click.echo(heading("Project", "Commits", "Suspected", "Answer key", "Test-aware", "Helper"))
    click.echo("\n".join(rows))


def _fixes(repository: pygit2.Repository) -> Iterator[tuple[str, list[ReviewItem]]]:
    """Yield each commit that changes source and writes a test, newest first, with its items."""
    commit = repository.head.peel(pygit2.Commit)
    while commit.parents:
        versions = {
            delta.new_file.path: tuple(
                repository[side.id].read_raw() if side.id in repository else b""
                for side in (delta.old_file, delta.new_file)
            )
            for delta in repository.diff(commit.parents[0], commit).deltas
            if language_of(delta.new_file.path, BUILT_IN)
        }
        if (items := _items(versions)) is not None:
            yield commit.short_id, items
        commit = commit.parents[0]


def _items(versions: dict[str, tuple[bytes, ...]]) -> list[ReviewItem] | None:
    """Return what the change gives cause to suspect, or None if it lacks source or a test."""
    code = [path for path in versions if is_product_source(path) and not _is_test(path)]
    texts = {path: new.decode(errors="replace") for path, (_, new) in versions.items()}
    witnesses = {
        f"{path}::{name}": path
        for path, (old, new) in versions.items()
        if code and (_is_test(path) or path.endswith(".rs"))
        for name in _written_anew(path, old, new)
    }
    parsed = ([parse(path, each, BUILT_IN) for each in versions[path]] for path in code)
    files = [Difference(old, new) for old, new in parsed if old and new] if witnesses else []
    if not files:
        return None
    tests = SuiteSources(
        BUILT_IN,
        {path: text for path, text in texts.items() if _is_test(path)},
        {path: texts[path] for path in code},
        witnesses,
    )
    return [each.item for each in FittedCode(files).suspicions(tests, witnesses)]


def _written_anew(path: str, old: bytes, new: bytes) -> list[str]:
    """Return the names of the new and edited tests. An edit outside them counts as one."""
    source, known = parse(path, new, BUILT_IN), set(old.split(b"\n"))
    fresh = {number for number, line in enumerate(new.split(b"\n")) if line not in known}
    names = [
        "::".join(names).replace("*", "x")
        for names, node in (source.language.tests(source.root) if source else ())
        if not fresh.isdisjoint(range(node.start_point[0], node.end_point[0] + 1))
    ]
    return names or (["a table"] if fresh and _is_test(path) else [])
