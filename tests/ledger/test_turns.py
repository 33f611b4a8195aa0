"""The turn rules with no host and no runner: real snapshots, and a judge that reads the files."""

import attrs
import pytest
from support.conversations import FEATURES, Conversation, works
from support.conversations import tested as features_tested
from support.proving import put
from support.python_plugin import put_plugin
from support.recorded_runs import Folder
from support.tiers import EVERYTHING

import gungnir_loop
from gungnir_loop.contract.model import Check, Contract
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.judge.outcome import outcome_of
from gungnir_loop.ledger import events, turns
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger, Rejected
from gungnir_loop.results import Exam, Verdict

SUITE = Check(kind="tests", name="suite", description="", settings={"tests": "pytest"}, baseline={})
CONTRACT = Contract(checks=(SUITE,))


class Attendant:
    """Records what a host's supervisor would."""

    def __init__(self, folder, contract=CONTRACT):
        self.folder, self.id = folder, "session-1"
        lock = take_lock(contract, folder.root, folder.home)
        self.record(events.Locked(contract, str(folder.root), lock))

    def record(self, event):
        self.folder.record(self.id, event)

    @property
    def state(self):
        with Ledger(self.folder.home) as ledger:
            return run_stream(ledger, self.id).state

    def ask(self, message="more", jobs_ran=False):
        if edits := turns.handed_back(self.state, self.folder.home, jobs_ran):
            self.record(edits)
        self.record(turns.asked(self.state, self.folder.home, message))

    def old_files(self):
        snapshots, old = self.folder.snapshots, self.state.lock.snapshot
        return {path: snapshots.read(old, path).decode() for path in snapshots.digests(old)}

    def end(self, status):
        snapshot = self.folder.snapshots.take()
        verdicts = [Verdict(name="suite", kind="tests", status=status)]
        self.record(events.Claimed())
        self.record(events.Judged(verdicts=verdicts, snapshot=snapshot))
        end = turns.QUESTION_ANSWERED if turns.was_a_question(self.state) else outcome_of(verdicts)
        self.record(events.SnapshotSaved(snapshot=snapshot))
        self.record(end)
        return end.outcome

    def be_killed(self):
        self.record(events.Requested("root", is_subagent=False))


def status_of(old, new):
    if not all(works(new, each) for each in features_tested(new)):
        return "fail"
    is_bent = any(each not in features_tested(new) for each in features_tested(old))
    witnesses = [k for k in range(FEATURES) if k in features_tested(new) and not works(old, k)]
    return "pass" if witnesses and not is_bent else "open"


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize("seed", range(400 if EVERYTHING else 25))
def test_no_turn_is_proven_on_anothers_work_and_undo_spares_the_users(folder, seed):
    talk = Conversation(seed, folder.root)
    run = Attendant(folder)
    for number in range(count := talk.random.randint(2, 6)):
        if number:
            talk.user_acts()
            run.ask()
            old, mine = run.old_files(), talk.users_alone.files
            joined = all(works(old, k) for k in range(1, FEATURES) if works(mine, k))
            assert joined, talk.story
        talk.model_acts()
        talk.write()
        if number < count - 1 and talk.random.random() < 0.2:
            talk.note_a_kill()
            run.be_killed()
        else:
            run.end(status_of(run.old_files(), talk.both.files))
            talk.note_an_ending(run.state)
    talk.require_only_the_users_edits(gungnir_loop.undo(**folder.here))


def test_changes_and_undo_take_one_turn_or_all_and_never_the_users_edits(folder):
    run = Attendant(folder)
    put(folder.root, {"one": "1"})
    run.end("pass")
    put(folder.root, {"mine/note": "x"})
    (folder.root / "empty").mkdir()
    run.ask()
    put(folder.root, {"two": "2"})
    run.end("pass")

    def changed(turn):
        return [each.path for each in gungnir_loop.changes(turn=turn, **folder.here).files]

    assert [changed(None), changed(1), changed(2)] == [["one", "two"], ["one"], ["two"]]
    with pytest.raises(UsageError, match="no turn 3"):
        changed(3)
    assert gungnir_loop.undo(turn=1, **folder.here).files == ["one"]
    assert gungnir_loop.undo(**folder.here).files == ["two"]
    assert sorted(path.name for path in folder.root.iterdir()) == ["empty", "mine"]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_an_edit_beside_the_runs_is_told_apart_and_one_on_its_lines_is_named(folder, ending):
    def write(name, *lines):
        (folder.root / name).write_bytes(ending.join([*lines, b""]))

    for name in ("beside", "on"):
        write(name, b"a", b"-", b"caf\xe9", b"z")
    run = Attendant(folder)
    for name in ("beside", "on"):
        write(name, b"model", b"-", b"caf\xe9", b"z")
    run.end("pass")
    write("beside", b"model", b"-", b"caf\xe9", b"user")
    write("on", b"model and user", b"-", b"caf\xe9", b"z")
    run.ask()
    run.end("open")

    (warning,) = gungnir_loop.undo(**folder.here).warnings
    assert warning.endswith("count as yours: on")
    assert (folder.root / "beside").read_bytes().split(ending) == [
        b"a",
        b"-",
        b"caf\xe9",
        b"user",
        b"",
    ]
    assert (folder.root / "on").read_bytes().startswith(b"model and user")


@pytest.mark.parametrize("case", ["the user's own", "on the model's lines", "a job ran", "killed"])
def test_an_edit_to_a_test_joins_the_old_state_only_if_it_is_surely_the_users(folder, case):
    put(folder.root, {"tests/test_a.py": "strict\n"})
    run = Attendant(folder)
    if case == "on the model's lines":
        put(folder.root, {"tests/test_a.py": "bent\n"})
    run.be_killed() if case == "killed" else run.end("fail")
    put(folder.root, {"tests/test_a.py": "edited\n"})
    run.ask(jobs_ran=case == "a job ran")

    joins = case == "the user's own"
    assert run.old_files() == {"tests/test_a.py": "edited\n" if joins else "strict\n"}
    assert (run.state.terms.checks[0].baseline is None) is joins


RUNNER_PLUGIN = """
from gungnir_loop import hookimpl
from gungnir_loop.runners import Runner

class Perl(Runner):
    name, test_files = "perl", ("*.t",)

@hookimpl
def gungnir_test_runners():
    return [Perl()]
"""


def test_a_plugin_names_test_files_for_turns_and_exams(folder, tmp_path_factory, monkeypatch):
    packages = tmp_path_factory.mktemp("packages")
    put_plugin(packages, "perl_runner", RUNNER_PLUGIN)
    monkeypatch.syspath_prepend(packages)
    run = Attendant(folder)
    run.end("fail")
    put(folder.root, {"add.t": "ok", "add.pl": "1"})
    exam = Exam(run.state.lock.snapshot, folder.snapshots.take())
    run.record(events.Gathered({}, exam))
    shown = gungnir_loop.changes(run.id, exam=True, env={"DSH_HOME": str(folder.home)})
    assert [each.path for each in shown.files] == ["add.t"]

    run.ask(jobs_ran=True)  # Then an edit to a test file may be the model's.
    assert {"add.t", "add.pl"} & run.old_files().keys() == {"add.pl"}


def test_the_ledger_takes_no_new_old_state_after_an_unproven_turn(folder):
    run = Attendant(folder, attrs.evolve(CONTRACT, goal="x"))
    put(folder.root, {"work": ""})
    run.end("fail")
    seal = take_lock(CONTRACT, folder.root, folder.home)
    with pytest.raises(Rejected, match="not proven"):
        run.record(events.Asked(message="", lock=seal, contract=CONTRACT))
