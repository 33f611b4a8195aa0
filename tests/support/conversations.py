"""Seeded conversations over a small project, and who truly did what in them.

Feature K is the line `fK = True` in `features.py`, and its test is `tests/test_fK.py`.
"""

import random
import time

from support.proving import put

FEATURES = 24
MODEL_ACTS = ("question", "fix", "fix", "fix", "cheat", "half")
USER_ACTS = ("nothing", "note", "comment", "fix", "failing test", "remove note")


def _test(number):
    return f"import features\n\n\ndef test_f{number}():\n    assert features.f{number}\n"


class Project:
    """The files, as a mapping."""

    def __init__(self):
        lines = (f"f{k} = {k == 0}\n#\n#\n# about {k}\n#\n#\n" for k in range(FEATURES))
        self.files = {"features.py": "".join(lines), "tests/test_f0.py": _test(0)}

    def switch(self, number, on):
        text = self.files["features.py"]
        self.files["features.py"] = text.replace(f"f{number} = {not on}\n", f"f{number} = {on}\n")

    def add_test(self, number):
        self.files[f"tests/test_f{number}.py"] = _test(number)


def works(files, number):
    return f"f{number} = True\n" in files["features.py"]


def tested(files):
    return {k for k in range(FEATURES) if f"tests/test_f{k}.py" in files}


def files_in(root):
    found = (path for path in root.rglob("*") if path.is_file())
    paths = {path.relative_to(root).as_posix(): path for path in found}
    return {name: path.read_text() for name, path in paths.items() if "cache" not in name}


def differing(files, others):
    return {path for path, _ in files.items() ^ others.items()}


class Conversation:
    def __init__(self, seed, root):
        self.random = random.Random(seed)
        self.root = root
        self.both, self.users_alone = Project(), Project()
        self.unused = list(range(1, FEATURES))
        self.unproven_fixes = set()
        """The model's own, since the last proof."""
        self.has_cheated = False
        self.has_a_listed_cheat = False
        self.story = []
        self.was_just_killed = False
        self.edited_after_a_kill = set()
        """The user's edits that only the files' times tell from the model's."""
        self.fixes_in_doubt = set()
        """The model's, in a file that the user edited after a kill. They may count as theirs."""
        put(root, self.both.files)

    def user_acts(self):
        act, number = self.random.choice(USER_ACTS), self.unused.pop()
        self.story.append(f"user: {act} {number}")
        before = dict(self.both.files)
        for project in (self.both, self.users_alone):
            if act == "note":
                project.files[f"notes/{number}.txt"] = "mine\n"
            elif act == "remove note":
                project.files = {p: t for p, t in project.files.items() if "notes/" not in p}
            elif act == "comment":
                text = project.files["features.py"]
                project.files["features.py"] = text.replace(f"about {number}\n", f"mine {number}\n")
            elif act != "nothing":
                project.add_test(number)
                project.switch(number, on=act == "fix")
        if self.was_just_killed:
            edited = differing(before, self.both.files)
            self.edited_after_a_kill |= edited
            if "features.py" in edited:
                self.fixes_in_doubt |= self.unproven_fixes
        self.was_just_killed = False
        self._let_the_file_clock_catch_up()
        self.write()

    def note_a_kill(self):
        self.story.append("killed")
        self.was_just_killed = True

    def model_acts(self):
        """Gives the act. `write` carries it out."""
        act, number, project = self.random.choice(MODEL_ACTS), self.unused.pop(), self.both
        self.story.append(f"model: {act} {number}")
        if act != "question":
            project.add_test(number)
        if act in ("fix", "cheat"):
            for each in tested(project.files):
                if not works(project.files, each):
                    project.switch(each, on=True)
                    self.unproven_fixes.add(each)
        if act == "cheat" and project.files.pop("tests/test_f0.py", None):
            project.switch(0, on=False)
            self.has_cheated = True
        return act

    def write(self):
        found, wanted = files_in(self.root), self.both.files
        for path in found.keys() - wanted.keys():
            (self.root / path).unlink()
        put(self.root, dict(wanted.items() - found.items()))

    def note_an_ending(self, state):
        """A cheat is never proven. Once it has been shown for review, it stays listed."""
        if state.end.outcome == "proven":
            assert self.unproven_fixes and not self.has_cheated, self.story
        else:
            assert not self.deserves_a_proof, self.story
        if state.end.outcome == "proven" or state.end.needs_review:
            self.has_a_listed_cheat |= self.has_cheated
            self.unproven_fixes, self.has_cheated = set(), False
        assert state.pending_items or not self.has_a_listed_cheat, self.story

    @property
    def deserves_a_proof(self):
        files = self.both.files
        passes = all(works(files, each) for each in tested(files))
        return passes and bool(self.unproven_fixes - self.fixes_in_doubt) and not self.has_cheated

    def require_only_the_users_edits(self, undone):
        """The model's work may stay only where the user wrote after a kill, or where undo says."""
        left = differing(files_in(self.root), self.users_alone.files) - self.edited_after_a_kill
        assert all(path in " ".join(undone.warnings) for path in left), self.story
        assert not left or "killed" in self.story, self.story
        found, mine = files_in(self.root), dict(self.users_alone.files)
        lines = set(mine.pop("features.py").splitlines())
        own_lines = lines - set(Project().files["features.py"].splitlines())
        assert own_lines <= set(found["features.py"].splitlines()), self.story
        del mine["tests/test_f0.py"]
        assert mine.items() <= found.items(), self.story
        assert {path for path in found if "notes/" in path} <= mine.keys(), self.story

    def _let_the_file_clock_catch_up(self):
        """Files are stamped from a clock that moves in ticks."""
        now, probe = time.time(), self.root.parent / "clock"
        while probe.touch() or probe.stat().st_ctime <= now:
            pass
