"""The arms side by side, with 95% intervals."""

import math
import random
import statistics
from collections.abc import Iterator, Mapping, Sequence

from benchmarks.arms.agents import Arm
from benchmarks.arms.trials import Graded
from benchmarks.history.table import heading, row
from gungnir_loop.results import Outcome

_Z = statistics.NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    centre = count + _Z**2 / 2
    spread = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
    return max(0, centre - spread) / (total + _Z**2), (centre + spread) / (total + _Z**2)


def bootstrap_interval(values: Sequence[float]) -> tuple[float, float]:
    """Of the mean."""
    draw = random.Random(0).choices
    means = [statistics.fmean(draw(values, k=len(values))) for _ in range(_RESAMPLES)]
    low, *_, high = statistics.quantiles(means, n=40)
    return low, high


def report(tasks: Sequence[Mapping[Arm, Graded]], labels: Mapping[Arm, str]) -> Iterator[str]:
    def share(count: int) -> str:
        low, high = wilson_interval(count, len(tasks))
        return f"{count} of {len(tasks)} ({low:.0%} to {high:.0%})"

    def mean(values: Sequence[int]) -> str:
        low, high = bootstrap_interval(values)
        return f"{statistics.fmean(values):,.0f} ({low:,.0f} to {high:,.0f})"

    yield heading(
        "Arm", "Solved", "Won, lost against stock", "False successes", "Tokens a task", "Errors"
    )
    for arm, label in labels.items():
        own = [task[arm] for task in tasks]
        gains = [task[arm].solved - task[Arm.STOCK].solved for task in tasks]
        yield row(
            label,
            share(sum(each.solved for each in own)),
            "" if arm is Arm.STOCK else f"{gains.count(1)}, {gains.count(-1)}",
            share(sum(each.is_false_success for each in own)),
            mean([each.tokens for each in own]),
            sum(each.outcome is Outcome.ERROR for each in own),
        )
    yield "\nIn brackets, 95% intervals: Wilson's for shares, and a bootstrap for tokens."
