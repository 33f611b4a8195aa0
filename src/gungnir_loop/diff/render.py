"""Renders comparisons as text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gungnir_loop.diff.comparison import Comparison
from gungnir_loop.diff.divergence import Divergence
from gungnir_loop.diff.logs import LogComparison
from gungnir_loop.diff.scenario import DUTIES
from gungnir_loop.text import counted, listed, one_line

_MAX_LISTED = 10


def render_comparison(comparison: LogComparison) -> str:
    """Render the comparison of two logs."""
    left, right = comparison.left, comparison.right
    if comparison.divergence:
        lines = ["different", *_divergence(comparison.divergence, left.path, right.path)]
    else:
        size = f"{counted(left.events, 'event')} in {counted(left.sessions, 'session')}"
        lines = [f"same: {size}" if comparison.outcome == "same" else f"equal but broken: {size}"]
    for side in (left, right):
        if side.violations:
            lines += ["", f"{one_line(side.path, 400)} breaks the rules of a session log:"]
            lines += _listed(side.violations)
    return "\n".join(lines)


def render_scenarios(comparisons: Sequence[Comparison]) -> str:
    """Render a table of scenarios, a table of duties, and the details of each difference."""
    lines = list(_table(_scenario_rows(comparisons)))
    lines += ["", *_table(_duty_rows(comparisons))]
    for comparison in comparisons:
        if comparison.outcome != "same":
            lines += ["", *_details(comparison)]
    outcomes = [comparison.outcome for comparison in comparisons]
    covered = {duty for comparison in comparisons for duty in comparison.duties}
    return "\n".join(
        [
            *lines,
            "",
            f"{counted(len(comparisons), 'scenario')} with the scripted model: "
            f"{outcomes.count('same')} same, {outcomes.count('different')} different, "
            f"{outcomes.count('trouble')} in trouble; "
            f"{len(covered)} of {len(DUTIES)} duties covered",
        ]
    )


def render_refusal(comparisons: Sequence[Comparison]) -> str:
    """Name each duty that is not shown to be the same, and detail the first such scenario."""
    unequal = [comparison for comparison in comparisons if comparison.outcome != "same"]
    lines = []
    for outcome, heading in ("different", "Duty that differs"), ("trouble", "Duty not compared"):
        for duty, title in DUTIES.items():
            names = [
                each.name for each in unequal if each.outcome == outcome and duty in each.duties
            ]
            if names:
                lines.append(f"{heading}: {title} ({listed(names)})")
    return "\n".join([*lines, "", *_details(unequal[0])])


def render_search(outcomes: Mapping[str, int], findings: Mapping[Path, Comparison]) -> str:
    """Render what `--fuzz` found, by the file that each finding was saved in."""
    lines = []
    for file, comparison in findings.items():
        _, *details = _details(comparison)
        lines += [f"== {one_line(str(file), 400)}", *details, ""]
    total = counted(sum(outcomes.values()), "made-up scenario")
    tally = ", ".join(f"{outcomes[word]} {word}" for word in ("same", "different", "discarded"))
    return "\n".join([*lines, f"{total} with the scripted model: {tally}"])


def _scenario_rows(comparisons: Sequence[Comparison]) -> Iterator[list[str]]:
    """Yield the table's heading, and then a row of cells for each scenario."""
    yield ["Scenario", "Duties", "Logs", "Requests", "Live", "Exit", "Result"]
    for comparison in comparisons:
        duties = "".join(str(n) if d in comparison.duties else "." for n, d in enumerate(DUTIES, 1))
        statuses = ",".join(map(str, comparison.exit_statuses))
        cells = [
            "differ" if aspect.divergence else f"= {statuses if name == 'exit' else aspect.count}"
            for name, aspect in comparison.aspects.items()
        ]
        result = comparison.outcome if comparison.outcome == "same" else comparison.outcome.upper()
        yield [comparison.name, duties, *cells, result]


def _duty_rows(comparisons: Sequence[Comparison]) -> Iterator[list[str]]:
    yield ["Duty", "Same"]
    for number, (duty, title) in enumerate(DUTIES.items(), 1):
        outcomes = [comparison.outcome for comparison in comparisons if duty in comparison.duties]
        share = f"{outcomes.count('same')} of {len(outcomes)}" if outcomes else "not covered"
        yield [f"{number} {title}", share]


def _table(rows: Iterator[list[str]]) -> Iterator[str]:
    """Yield the rows as lines of aligned columns, with dashes under the first row."""
    head, *body = rows
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
    for row in (head, ["-" * width for width in widths], *body):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _details(comparison: Comparison) -> Iterator[str]:
    """Yield one scenario's problems under each driver, and where each aspect diverges."""
    yield f"== {comparison.name}: {one_line(comparison.claim or comparison.outcome, 200)}"
    for driver, problems in (
        ("stock", comparison.stock_problems),
        ("gungnir", comparison.gungnir_problems),
    ):
        if problems:
            yield f"Under the {driver} driver:"
            yield from _listed(problems)
    for aspect in comparison.aspects.values():
        if aspect.divergence:
            yield from _divergence(aspect.divergence, "stock", "gungnir")


def _divergence(divergence: Divergence, left_name: str, right_name: str) -> Iterator[str]:
    """Yield the lines that show a divergence on both sides, with the events around it."""
    place = f", at {one_line(divergence.field, 200)}" if divergence.field else ""
    yield f"First divergence in the {divergence.where}{place}:"
    for name, view in (left_name, divergence.left), (right_name, divergence.right):
        yield f"  {one_line(name, 400)}"
        yield from (f"      {one_line(label)}" for label in view.before)
        yield f"    > {one_line(view.at or '(ends here)')}"
        if divergence.field:
            yield f"    >     {view.value or '(absent)'}"
        yield from (f"      {one_line(label)}" for label in view.after)


def _listed(problems: list[str]) -> Iterator[str]:
    yield from (f"  - {one_line(problem, 700)}" for problem in problems[:_MAX_LISTED])
    if len(problems) > _MAX_LISTED:
        yield f"  … and {len(problems) - _MAX_LISTED:,} more"
