"""Seeded folders full of awkward files, and git as the judge of them."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

from gungnir_loop.workspace.scanner import MAX_SAVED_BYTES, MAX_SAVED_FILE_BYTES

EVERYTHING = bool(os.environ.get("GUNGNIR_TEST_ALL"))
NAMES = [
    *["a", "b", "c.py", "two words", " edge ", "é", "-x", "line\nbreak", "tab\t", 'q"uote'],
    *["back\\slash", "*", "[x]", "\u2028", "#", "!", os.fsdecode(b"\xff")],
]
_LINES = [
    b"one\n",
    b"two\n",
    b"dos\r\n",
    b"\n",
    b"old mac\r",
    b"\xe9\n",
    b"-- x\n",
    b"\\ y\n",
    b"z",
]


def git(root, *arguments, given=None):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    command = ["git", *who, "-c", "protocol.file.allow=always", *arguments]
    done = subprocess.run(command, cwd=root, input=given, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def commit_all(root):
    if not (root / ".git").exists():
        git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", "Files")


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else os.fsencode(content))


def picture(root, folders=True):
    """Every byte, mode and link below `root`, apart from `.git`."""
    seen = {}
    for folder, inner, names in os.walk(root):
        inner[:] = set(inner) - {".git"}
        for path in (Path(folder, name) for name in inner + names):
            mode, name = path.lstat().st_mode, str(path.relative_to(root))
            if stat.S_ISLNK(mode):
                seen[name] = ("link", os.readlink(path))  # noqa: PTH115
            elif stat.S_ISREG(mode):
                seen[name] = (oct(mode if folders else mode & stat.S_IXUSR), path.read_bytes())
            elif folders:
                seen[name] = ("folder", oct(mode))
    return seen


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def scramble(root, rng, steps):
    """Add, edit, remove and replace files, links and folders."""
    for _ in range(steps):
        present = sorted(picture(root))
        folders = [root, *(root / n for n in present if stat.S_ISDIR((root / n).lstat().st_mode))]
        if not present or rng.random() < 0.5:
            _make(rng.choice(folders) / rng.choice(NAMES), rng)
            continue
        path, action = root / rng.choice(present), rng.choice(["edit", "edit", "mode", "go", "new"])
        is_file = stat.S_ISREG(path.lstat().st_mode)
        if action == "edit" and is_file:
            lines = path.read_bytes().splitlines(keepends=True)
            for _ in range(rng.randint(1, 3)):
                at = rng.randint(0, len(lines))
                lines[at : at + rng.randint(0, 2)] = rng.choices(_LINES, k=rng.randint(0, 2))
            path.write_bytes(b"".join(lines))
        elif action == "mode" and is_file:
            path.chmod(path.stat().st_mode ^ 0o100)
        elif action == "go":
            remove(path)
        elif action == "new":
            remove(path)
            _make(path, rng)


def _make(path, rng):
    if os.path.lexists(path):
        return
    kind = rng.choice(["text", "text", "binary", "empty", "link", "folder", "folder"])
    if kind == "folder":
        path.mkdir()
        if rng.random() < 0.8:
            _make(path / rng.choice(NAMES), rng)
    elif kind == "link":
        path.symlink_to(rng.choice(["..", "a", "/nowhere", "../outside", "line\nbreak"]))
    else:
        text = b"".join(rng.choices(_LINES, k=rng.randint(1, 40)))
        binary = b"\0" + rng.randbytes(rng.choice([1, 52, 700]))
        path.write_bytes({"text": text, "binary": binary, "empty": b""}[kind])
        path.chmod(rng.choice([0o644, 0o644, 0o755, 0o600]))


def write_sparse(root, sizes):
    """Files of zeros that take no room, so that a test can pass a real limit."""
    for name, size in sizes.items():
        with (root / name).open("wb") as stream:
            stream.truncate(size)


def overfill(root):
    """With just more than a snapshot can hold."""
    count = MAX_SAVED_BYTES // MAX_SAVED_FILE_BYTES + 1
    write_sparse(root, {f"bulk{number}": MAX_SAVED_FILE_BYTES for number in range(count)})
