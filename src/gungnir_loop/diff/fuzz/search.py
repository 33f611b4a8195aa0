"""Plays made-up scenarios under both drivers, many to a start of the host."""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
from ruamel.yaml import YAML

from gungnir_loop.diff.comparison import Comparison, compare_recordings
from gungnir_loop.diff.fuzz.generator import ScenarioEntry, generate, smaller
from gungnir_loop.diff.playback import record_side_by_side
from gungnir_loop.diff.scenario import build_scenario
from gungnir_loop.errors import UsageError
from gungnir_loop.host.builds import HostBuild
from gungnir_loop.testing.real_host import DriverName

_BATCH = 250
MOST_SHRUNK = 10


class PlayedScenario(NamedTuple):
    entry: ScenarioEntry
    comparison: Comparison

    def save(self, folder: Path) -> Path:
        """Write the scenario into a file that `--scenarios` reads, and return its path."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{self.entry['name']}.yaml"
        writer = YAML(typ="safe")
        writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        writer.dump([json.loads(json.dumps(self.entry))], path)  # copied, to have no aliases
        return path


@attrs.define
class Search:
    progress: Callable[[str], None] = lambda _: None
    build: HostBuild | None = None
    outcomes: Counter[str] = attrs.field(factory=Counter, init=False)
    """How many were `same`, `different` and `discarded`."""
    mismatches: list[PlayedScenario] = attrs.field(factory=list, init=False)

    def run(self, count: int, seed: int) -> None:
        """Make up `count` scenarios, play them, and keep those that steadily differ."""
        for first in range(0, count, _BATCH):
            entries = [generate(seed, n) for n in range(first, min(first + _BATCH, count))]
            played = self._play(entries)
            suspects = [found for found in played if found.comparison.outcome == "different"]
            confirmed = self._confirmed(suspects)
            same = sum(found.comparison.outcome == "same" for found in played)
            discarded = len(entries) - same - len(confirmed)
            self.outcomes.update(same=same, different=len(confirmed), discarded=discarded)
            self.mismatches += confirmed
            self.progress(
                f"{first + len(entries)} of {count} played, {len(self.mismatches)} differ"
            )

    def shrink(self) -> None:
        """Shrink the first mismatch of each symptom, all in the same starts of the host."""
        firsts = {_symptom(found.comparison): found for found in reversed(self.mismatches)}
        shrinking = list(firsts.values())[-MOST_SHRUNK:]
        shrunk = []
        while shrinking:
            self.progress(f"Shrinking {len(shrinking)}")
            smallest = self._smallest_that_differ(shrinking)
            shrunk += [found for found in shrinking if found.entry["name"] not in smallest]
            shrinking = list(smallest.values())
        steady = {found.entry["name"]: found for found in self._confirmed(shrunk)}
        self.mismatches = [steady.get(found.entry["name"], found) for found in self.mismatches]

    def _smallest_that_differ(
        self, mismatches: Sequence[PlayedScenario]
    ) -> dict[str, PlayedScenario]:
        """Play smaller forms of each mismatch, and return the smallest that differs, by name.

        A mismatch is left out if none of its smaller forms differs.
        """
        tries = [entry for found in mismatches for entry in smaller(found.entry)]
        tries.sort(key=lambda entry: -len(json.dumps(entry)))
        played = self._play([entry | {"name": f"try-{n}"} for n, entry in enumerate(tries)])
        return {
            entry["name"]: PlayedScenario(entry, comparison)
            for entry, (_, comparison) in zip(tries, played, strict=True)
            if comparison.outcome == "different"
        }

    def _confirmed(self, suspects: Sequence[PlayedScenario]) -> list[PlayedScenario]:
        """Keep those that differ twice more, while the stock driver agrees with itself."""
        entries = [found.entry for found in suspects]
        steady = [f.entry for f in self._play(entries, "stock") if f.comparison.outcome == "same"]
        again = [f.entry for f in self._play(steady) if f.comparison.outcome == "different"]
        return [found for found in self._play(again) if found.comparison.outcome == "different"]

    def _play(
        self, entries: Sequence[ScenarioEntry], against: DriverName = "gungnir"
    ) -> list[PlayedScenario]:
        """Run each scenario under the stock driver and `against`, and compare the two.

        Return one item for every entry, even if the drivers agree. Raise `UsageError` if the
        host does not boot.
        """
        if not entries:
            return []
        scenarios = [build_scenario(entry) for entry in entries]
        with tempfile.TemporaryDirectory(prefix="gungnir-") as root:
            stock, other = record_side_by_side(scenarios, Path(root), against, self.build)
        if all(len(played.timeline) == 1 and played.troubles for played in stock.values()):
            raise UsageError(stock[scenarios[0].name].troubles[0])  # the host does not boot
        return [
            PlayedScenario(
                entry, compare_recordings(scenario, stock[scenario.name], other[scenario.name])
            )
            for entry, scenario in zip(entries, scenarios, strict=True)
        ]


def _symptom(comparison: Comparison) -> tuple[str | None, ...]:
    """Return the kinds of event at which the drivers part."""
    found = comparison.aspects["live"].divergence
    return (found.left.at, found.right.at, found.field) if found else ()
