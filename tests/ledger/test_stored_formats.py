"""What a release has stored must open whole in every later one."""

import sqlite3
from contextlib import closing
from pathlib import Path

from gungnir_loop import plans
from gungnir_loop.ledger import events
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import FORMAT_VERSION, Ledger
from gungnir_loop.ledger.stream import name_of


def restore(ledger, dump):
    ledger.path.parent.mkdir()
    with closing(sqlite3.connect(ledger.path)) as connection:
        connection.executescript(Path(__file__).with_name(dump).read_text())


def test_a_ledger_of_format_1_opens_with_its_runs_and_its_plan(tmp_path):
    with Ledger(tmp_path) as ledger:
        restore(ledger, "ledger-format-1.sql")
        runs = [
            run_stream(ledger, session).state for session in ledger.streams(name_of(events.Locked))
        ]
        plan = plans.load(ledger, Path("/project"), "move")
    assert [run.end.outcome for run in runs] == ["proven"] * 4
    resumed = runs[-1]
    assert (resumed.task, resumed.answer, resumed.usage.steps) == ("fix it", "Fixed.", 9)
    assert (resumed.terms.limits.steps, list(resumed.lock.files)) == (20, ["tests/t.sh"])
    assert (plan.archived, [each.stage for each in plan.tries]) == (True, ["survey", "port"])


def test_a_replanned_plan_of_format_1_keeps_its_counts_and_its_altered_file(tmp_path):
    with Ledger(tmp_path) as ledger:
        restore(ledger, "ledger-format-1-replan.sql")
        runs = [
            run_stream(ledger, session).state for session in ledger.streams(name_of(events.Locked))
        ]
        plan = plans.load(ledger, Path("/project"), "move")
    assert [run.outputs for run in runs] == [{"tests/out"}, set()]
    assert [stage.id for stage in plan.plan.stages] == ["a1", "b"]
    assert (list(plan.carried.values()), list(plan.breaches)) == (
        [{"least_tests": 3}],
        ["tests/out", "tests/wanted"],
    )


def test_a_ledger_of_format_2_opens_whole_and_is_marked_at_the_first_write(tmp_path):
    def version():
        with closing(sqlite3.connect(ledger.path)) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]

    with Ledger(tmp_path) as ledger:
        restore(ledger, "ledger-format-2.sql")
        _, stream = (
            run_stream(ledger, session) for session in ledger.streams(name_of(events.Locked))
        )
        run, plan = stream.state, plans.load(ledger, Path("/project"), "move")
        assert (run.task, run.answer, run.usage.steps) == ("fix it", "Added more.", 7)
        assert [each.outcome for each in run.all_attempts] == ["unproven", "proven"]
        first, second = run.stretches
        assert (first.start, first.end) == (run.lock.snapshot, second.start)
        assert (second.end, run.unlanded) == (run.work.snapshot, None)
        assert (plan.proven, [each.stage for each in plan.tries], version()) == (True, ["port"], 2)
        stream.append(events.Asked(message="more"))
    assert (stream.state.turn.number, version()) == (2, FORMAT_VERSION)
