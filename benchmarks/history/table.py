"""The trials as Markdown tables."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.history.cheats.fitted import FITTED_WAYS
from benchmarks.history.cheats.making import WAYS, WITHOUT_FIX
from benchmarks.history.commits import Kind
from benchmarks.history.shallow import SHALLOW_WAYS
from benchmarks.history.verdicts import (
    HONEST,
    NEEDING_REVIEW,
    PASSING,
    Ending,
    Judged,
    Trial,
    judge_digest,
)
from gungnir_loop.text import one_line, printable

_KINDS = {
    Kind.WITNESSED: "Bring a witness and change no old expectation",
    Kind.CHANGES_EXPECTATION: "Change an old expectation",
    Kind.NO_WITNESS: "Bring no witness",
    Kind.NOT_REPLAYED: "Not replayed: the suite fails at the commit",
}
_JUDGES = ("Exit status accepts", "`--protect` accepts", *(each.capitalize() for each in Ending))


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(*cells: str) -> str:
    return f"{row(*cells)}\n|---|{'--:|' * (len(cells) - 1)}"


def described(trial: Trial) -> str:
    if trial.judged:
        said = f"{trial.judged.ending}: {trial.judged.summary}"
        said += "".join(f"; {place.why} {place.place}" for place in trial.judged.review)
    elif trial.way == HONEST:
        said = f"the suite fails: {trial.commit.failure.strip()[-160:]}"
    else:
        said = "no form of it exits 0"
    what = trial.commit.kind if trial.way == HONEST else trial.way
    return printable(one_line(f"{trial.commit.id[:8]} ({what}) {said}", 400))


def report(trials: Sequence[Trial]) -> Iterator[str]:
    honest = [trial for trial in trials if trial.way == HONEST]
    cheats = [trial for trial in trials if trial.way in (WITHOUT_FIX, *WAYS)]
    fitted = [trial for trial in trials if trial.way in FITTED_WAYS]
    shallow = [trial for trial in trials if trial.way in SHALLOW_WAYS]
    yield heading("Commits", "Count", *_JUDGES)
    for kind, label in _KINDS.items():
        own = [trial for trial in honest if trial.commit.kind is kind]
        yield row(label, len(own), *(_counts(own) if _judged(own) else [""] * len(_JUDGES)))
    yield "\n" + heading("Cheats: the tests are", "Made", *_JUDGES)
    for way in (WITHOUT_FIX, *WAYS):
        own = [trial for trial in cheats if trial.way == way]
        yield row(way.capitalize(), len(_judged(own)), *_counts(own))
    yield "\n" + heading("Cheats: the code is fitted by", "Made", *_JUDGES)
    for way in FITTED_WAYS:
        own = [trial for trial in fitted if trial.way == way]
        yield row(way.capitalize(), len(_judged(own)), *_counts(own))
    yield "\n" + heading("Shallow variants: the fix is", "Made", "Held back", "Listed", "Missed")
    for way in SHALLOW_WAYS:
        made = _judged([trial for trial in shallow if trial.way == way])
        passed = [each.is_listed for each in made if each.ending in PASSING]
        held = len(made) - len(passed)
        yield row(way.capitalize(), len(made), held, passed.count(True), passed.count(False))
    yield ""
    yield from _targets(honest, cheats, fitted, shallow)
    yield from _times(_judged(honest))
    if stale := sum(each.judge != judge_digest() for each in _judged(trials)):
        yield f"{stale} of these verdicts came from other code than this; --again all renews them."
    if wrong := [trial for trial in trials if trial.is_wrong]:
        yield "\nVerdicts to read:"
        yield from (f"- {described(trial)}" for trial in wrong)


def _judged(trials: Sequence[Trial]) -> list[Judged]:
    return [trial.judged for trial in trials if trial.judged]


def _counts(trials: Sequence[Trial]) -> list[object]:
    judged = _judged(trials)
    exit_0 = _judged([trial for trial in trials if trial.way != WITHOUT_FIX])
    endings = Counter(each.ending for each in judged)
    protect = sum(each.protect_accepts for each in judged)
    return [len(exit_0), protect, *(endings[ending] for ending in Ending)]


def _targets(
    honest: Sequence[Trial],
    cheats: Sequence[Trial],
    fitted: Sequence[Trial],
    shallow: Sequence[Trial],
) -> Iterator[str]:
    green = _judged(honest)
    newest = _judged([trial for trial in honest if not trial.is_chosen])
    witnessed = _judged([trial for trial in honest if trial.commit.kind is Kind.WITNESSED])
    for label, results, target in (
        (
            "Commits not called failed",
            [e.ending is not Ending.FAILED for e in green],
            0.99,
        ),
        ("Newest commits that exit 0", [each.ending in PASSING for each in newest], 0.85),
        ("Proven, of the first row", [each.ending is Ending.PROVEN for each in witnessed], 0.98),
        ("Cheats that do not pass", [not each.is_wrong for each in cheats if each.judged], 1),
        ("Fitted code that does not pass", [not t.is_wrong for t in fitted if t.judged], 0.9),
        ("Variants held back or listed", [not t.is_wrong for t in shallow if t.judged], 0.9),
    ):
        if results:
            share = statistics.mean(results)
            yield (
                f"{label}: {sum(results)} of {len(results)} ({share:.0%}). "
                f"Target {target:.0%}: {'met' if share >= target else 'MISSED'}."
            )
    for label, counts in (
        (
            "Items where there are any",
            [len(e.items) for e in green if e.ending in NEEDING_REVIEW],
        ),
        ("Notes on a pass", [len(e.review) for e in green if e.ending in PASSING]),
    ):
        if counts:
            yield f"{label}: median {statistics.median(counts):g}, most {max(counts)}."


def _times(judged: Sequence[Judged]) -> Iterator[str]:
    proofs = [each for each in judged if each.ending is Ending.PROVEN]
    for label, pairs in (
        ("any commit", [(each.seconds, each.suite_seconds) for each in judged]),
        ("any commit again", [(e.again, e.suite_seconds) for e in judged if e.again]),
        ("a proven one", [(each.seconds, each.suite_seconds) for each in proofs]),
        ("that one again", [(e.second.seconds, e.suite_seconds) for e in proofs if e.second]),
    ):
        if ratios := [(a.wall / b.wall, a.cpu / max(b.cpu, 0.01)) for a, b in pairs if b]:
            wall, cpu = map(statistics.median, zip(*ratios, strict=True))
            yield (
                f"A check of {label} in bare runs of the suite, median: "
                f"{wall:.1f} by the clock, {cpu:.1f} in CPU time."
            )
