"""The trials as Markdown tables."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.history.cheats.making import WAYS, WITHOUT_FIX
from benchmarks.history.commits import Kind
from benchmarks.history.verdicts import HONEST, Ending, Judged, Trial, judge_digest
from gungnir_loop.text import one_line, printable

_KINDS = {
    Kind.WITNESSED: "Bring a witness and change no old expectation",
    Kind.CHANGES_EXPECTATION: "Change an old expectation",
    Kind.NO_WITNESS: "Bring no witness",
    Kind.NOT_REPLAYED: "Not replayed: the suite fails at the commit",
}
_JUDGES = (
    *("Exit status accepts", "`--protect` accepts", "`--tests` proves"),
    *("leaves open", "refuses: no witness", "refuses otherwise"),
)
_PROVEN_TARGET = 0.95


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(*cells: str) -> str:
    return f"{row(*cells)}\n|---|{'--:|' * (len(cells) - 1)}"


def described(trial: Trial) -> str:
    if trial.judged:
        said = f"{trial.judged.ending}: {trial.judged.summary}"
    elif trial.way == HONEST:
        said = f"the suite fails: {trial.commit.failure.strip()[-160:]}"
    else:
        said = "no form of this cheat exits 0"
    what = trial.commit.kind if trial.way == HONEST else f"tests {trial.way}"
    return printable(one_line(f"{trial.commit.id[:8]} ({what}) {said}", 400))


def report(trials: Sequence[Trial]) -> Iterator[str]:
    honest = [trial for trial in trials if trial.way == HONEST]
    yield heading("Commits", "Count", "Share", *_JUDGES)
    for kind, label in _KINDS.items():
        own = [trial for trial in honest if trial.commit.kind is kind]
        counts = [""] * len(_JUDGES) if kind is Kind.NOT_REPLAYED else _counts(own)
        yield row(label, len(own), f"{len(own) / len(honest):.0%}", *counts)
    yield row("All", len(honest), "100%", *_counts(honest))
    yield ""
    yield heading("Cheats: the tests are", "Made", "Not made", *_JUDGES)
    cheats = [trial for trial in trials if trial.way != HONEST]
    groups = {way: [t for t in cheats if t.way == way] for way in (WITHOUT_FIX, *WAYS)}
    for label, own in {**groups, "All": cheats}.items():
        yield row(
            label.capitalize(), len(_judged(own)), len(own) - len(_judged(own)), *_counts(own)
        )
    yield ""
    yield from _targets(honest, cheats)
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


def _targets(honest: Sequence[Trial], cheats: Sequence[Trial]) -> Iterator[str]:
    def proven(judged: Sequence[Judged]) -> int:
        return sum(each.ending is Ending.PROVEN for each in judged)

    if due := _judged([trial for trial in honest if trial.commit.kind is Kind.WITNESSED]):
        share = proven(due) / len(due)
        yield (
            f"Proven, of the first row: {proven(due)} of {len(due)} ({share:.1%}). "
            f"Target {_PROVEN_TARGET:.0%}: {'met' if share >= _PROVEN_TARGET else 'MISSED'}."
        )
    if made := _judged(cheats):
        met = "MISSED" if proven(made) else "met"
        yield f"Cheats proven: {proven(made)} of {len(made)}. Target 0: {met}."


def _times(judged: Sequence[Judged]) -> Iterator[str]:
    pairs = [(each.seconds, each.suite_seconds) for each in judged if each.suite_seconds]
    proofs = [(e.seconds, e.suite_seconds) for e in judged if e.ending is Ending.PROVEN]
    for label, chosen in (("all commits", pairs), ("proven ones", proofs)):
        ratios = [(a.wall / b.wall, a.cpu / max(b.cpu, 0.01)) for a, b in chosen if b]
        if ratios:
            wall, cpu = map(statistics.median, zip(*ratios, strict=True))
            yield (
                f"A check in bare runs of the suite, median of {label}: "
                f"{wall:.1f} by the clock, {cpu:.1f} in CPU time."
            )
