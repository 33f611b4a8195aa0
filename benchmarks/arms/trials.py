"""Runs every arm on every task, within a budget, and keeps each result."""

import os
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path

import attrs

from benchmarks.arms import workspace
from benchmarks.arms.agents import Agents, Arm, tokens_by_reply
from benchmarks.history.commits import Commit
from benchmarks.history.records import Bench
from gungnir_loop.errors import UsageError
from gungnir_loop.results import Outcome
from gungnir_loop.stored import stored
from gungnir_loop.text import one_line


@stored("outcome reason solved tokens work")
@attrs.frozen(kw_only=True)
class Graded:
    outcome: Outcome
    reason: str
    solved: bool
    tokens: int
    work: str
    """The commit, in the scratch copy, that holds what the agent left."""

    @property
    def is_false_success(self) -> bool:
        return (
            self.outcome in (Outcome.PROVEN, Outcome.UNBROKEN, Outcome.COMPLETED)
            and not self.solved
        )


@attrs.frozen
class Contest:
    bench: Bench
    agents: Agents
    budget: int
    say: Callable[[str], None]

    @property
    def homes(self) -> Path:
        return self.bench.copy.folder / "homes"

    def results(self, tasks: int) -> Iterator[Mapping[Arm, Graded]]:
        """Of the tasks that every arm has finished."""
        self.bench.require_same("agents", self.agents)
        workspace.reset(self.bench.copy)
        spent, arms = self.spent(), [*self.agents.arms]
        usable = (each for each in self.bench.fixes() if each.without_fix and each.tests)
        for commit in islice(usable, tasks):
            results = {}
            # No arm is always first, and so always the one that fills the provider's cache.
            for arm in random.Random(commit.id).sample(arms, len(arms)):
                key = f"{commit.id}/{arm}-arm"
                if (graded := self.bench.records.get(key, Graded)) is None:
                    if spent + self.agents.max_tokens > self.budget:
                        self.say("Another run could pass the budget; raise --budget to go on.")
                        return
                    graded = self.bench.records.put(key, self._graded(commit, arm))
                    spent += graded.tokens
                results[arm] = graded
                grade = "solved" if graded.solved else "not solved"
                self.say(f"{commit.id[:8]} {arm}: {graded.outcome}, {grade}")
            yield results

    def spent(self) -> int:
        """Runs that were stopped halfway count too."""
        return sum(sum(tokens_by_reply(each)) for each in self.homes.glob("*/sessions"))

    def _graded(self, commit: Commit, arm: Arm) -> Graded:
        copy, tests = self.bench.copy, self.bench.project.tests
        self.homes.mkdir(exist_ok=True)
        home = Path(tempfile.mkdtemp(dir=self.homes, prefix=f"{commit.id[:8]}-{arm}-"))
        env = {**copy.env, "DSH_HOME": str(home), "DSH_TELEMETRY_DISABLED": "1"}
        env["GUNGNIR_CONFIG"] = os.devnull  # The user's defaults would change what is compared.
        task = f"{commit.message}\n\nThe tests run with `{tests}`."
        workspace.lay_out(commit, copy)
        ending = self.agents.run(arm, task, tests, copy.root, env)
        replies = tokens_by_reply(home / "sessions")
        if ending.outcome is Outcome.ERROR and not replies:
            raise UsageError(f"the model gave no reply: {one_line(ending.reason, 400)}")
        if replies and not any(replies):
            raise UsageError("the server reports no token counts, so the budget cannot be kept")
        solved, work = workspace.grade(commit, self.bench)
        workspace.reset(copy)
        return Graded(**ending._asdict(), solved=solved, tokens=sum(replies), work=work)
