"""Holding work that names the model's copy of the workspace, a path that ends with the run.

Such a file can pass its checks while the copy exists, and then fail in the user's folder.
"""

import os
from collections.abc import Iterable

from gungnir_loop.checks import ReviewItem
from gungnir_loop.judge.judgement import generated_file_matcher
from gungnir_loop.judge.review import open_verdict
from gungnir_loop.judge.session import JudgeSession
from gungnir_loop.results import Verdict
from gungnir_loop.text import listed
from gungnir_loop.workspace.packages import manifests_among
from gungnir_loop.workspace.views.location import folder_of_copy

_SUMMARY = "a changed file names a temporary folder"


def temporary_path_verdict(session: JudgeSession, snapshot: str) -> Verdict | None:
    """Return an open verdict if a changed text file or link holds the copy's path. This blocks."""
    copy = folder_of_copy(session.workspace.root, session.home)
    if copy is None or session.lock.snapshot is None:
        return None
    # This part of the path is spelt the same in a URL, in JSON and in a shell's quotes.
    wanted = os.fsencode(copy.relative_to(session.home))
    is_generated = generated_file_matcher(session.contract)
    with session.workspace.store.reading() as objects:
        changes = objects.tree(session.lock.snapshot).compared_with(objects.tree(snapshot))
        paths = [
            path
            for path, (_, new) in changes.items()
            # A log or a report merely mentions the path, but an install follows a lock file's.
            if new and new.has_content and (not is_generated(path) or manifests_among([path]))
            if _text_holds(objects.pieces(new.content), wanted)
        ]
    if not paths:
        return None
    question = (
        f"{session.workspace.root} is a temporary copy of the user's folder, and will be gone when "
        f"your work has landed. Write a relative path in its place in: {listed(paths)}"
    )
    item = ReviewItem("check", listed(paths), _SUMMARY, question, tuple(paths))
    return open_verdict("temporary paths", "paths", item)


def _text_holds(pieces: Iterable[bytes], wanted: bytes) -> bool:
    """Tell whether a text file holds these bytes. Binaries never do, as compilers record paths."""
    tail = b""
    for piece in pieces:
        if b"\0" in piece:
            return False
        if wanted in tail + piece:
            return True
        tail = piece[-len(wanted) :]
    return False
