"""A git commit as a snapshot: its files as a checkout here would have them."""

import contextlib
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from gungnir_loop.errors import UsageError
from gungnir_loop.workspace.generated import NEVER_COUNTED
from gungnir_loop.workspace.git.checkout import Blob, Checkout
from gungnir_loop.workspace.git.command import GitError
from gungnir_loop.workspace.git.repository import (
    SUBMODULE_MODE,
    Repository,
    is_linked_worktree,
    split_nul,
)
from gungnir_loop.workspace.store import Objects
from gungnir_loop.workspace.tree import Entry, Tree, id_of, split, to_listing, with_parent_folders

_REFUSED_PATH = re.compile(r"(?:\A|/)\.{0,2}(?:/|\Z)")
_RANGE = re.compile(r"(?!:/)(?P<left>[^{]*?(?:\{[^}]*\}[^{]*?)*?)(?P<dots>\.\.\.?)(?P<right>.*)")


class Commit:
    """The workspace's part of a commit, with its submodules.

    Whatever cannot be read rightly is refused by name, with `UsageError`.
    """

    def __init__(self, revision: str, root: Path, only: Collection[str] | None = None) -> None:
        """Name a commit. `only` picks its files, so that no other can be slow or be refused."""
        self._revision = revision
        self._root = root
        self._checkouts: dict[Checkout, dict[str, str]] = {}
        """For each repository, its own path of each file, by the path in the workspace."""
        self._submodules: list[str] = []
        if (repository := Repository.around(root)) is None:
            raise UsageError(
                f"{root} is in no git repository, so there is no old state to compare with; "
                "commit the old state first, or name a run: gungnir check ID"
            )
        self._fold, self._only = repository.folding.fold, None
        if only is not None:
            folders = with_parent_folders(split(path)[0] for path in only)
            self._only = set(map(self._fold, {*only, *folders}))
        self._list(repository, resolve_revision(repository, revision))
        self._files = {path for paths in self._checkouts.values() for path in paths}
        self._folders = with_parent_folders(
            [*self._submodules, *(split(p)[0] for p in self._files)]
        )

    def has(self, path: str) -> bool:
        """Tell whether it has this file or folder."""
        return path in self._files or f"{path}/" in self._folders

    def ignore_file_in(self, folder: Path) -> str:
        """Return the text of a folder's `.gitignore`. The folder may lie above the workspace."""
        for checkout in self._checkouts:
            if folder.is_relative_to(checkout.repository.top):
                path = f"{checkout.repository.prefix_of(folder)}.gitignore"
                if path in checkout.blobs and stat.S_ISREG(checkout.blobs[path].mode):
                    with _explaining_failure(checkout.repository, self._revision):
                        return checkout.read(path).decode("utf-8-sig", "surrogateescape")
        return ""

    def save_into(self, store: Objects, now: Tree) -> Tree:
        """Store its files. One that git would call unchanged is taken as it is `now`."""
        by_folder: dict[str, list[tuple[str, Entry]]] = {}
        for checkout, paths in self._checkouts.items():
            paths = self._spelt_as_on_disk(checkout.repository, paths, now)
            present = {paths[path]: entry for path, entry in now.entries(paths).items()}
            with _explaining_failure(checkout.repository, self._revision):
                entries = checkout.entries(present, store)
            for path, own_path in paths.items():
                prefix, name = split(path)
                listed = by_folder.setdefault(prefix, [])
                if own_path in entries:
                    listed.append((name, entries[own_path]))
        folders = {}
        for prefix in with_parent_folders([*self._submodules, *by_folder]):
            store.put_listing(listing := to_listing(by_folder.get(prefix, ())))
            mode = now.folders[prefix].mode if prefix in now.folders else stat.S_IFDIR | 0o755
            folders[prefix] = Entry(mode, id_of(listing))
        return Tree(folders, store.listing)

    def _spelt_as_on_disk(
        self, repository: Repository, paths: dict[str, str], now: Tree
    ) -> dict[str, str]:
        """Rename each file whose name on disk differs only in a way that git overlooks here."""
        if not any(repository.folding):
            return paths
        fold, on_disk = repository.folding.fold, {path for path, _ in now.files()}
        unmatched = {fold(path): path for path in on_disk - self._files}
        respelt = {}
        for path, own_path in paths.items():
            # After `git mv` the index has the new spelling, and the renaming is a change.
            if path not in on_disk and repository.tracked_spelling(own_path) == own_path:
                path = unmatched.pop(fold(path), path)
            respelt[path] = own_path
        return respelt

    def _list(self, repository: Repository, commit_id: str) -> None:
        """Add the files of the workspace's repository, or of a submodule."""
        checkout, paths = Checkout(repository), dict[str, str]()
        self._checkouts[checkout] = paths
        inside, outside, wanted = "", "", []
        if repository.top.is_relative_to(self._root):
            outside = "".join(f"{each}/" for each in repository.top.relative_to(self._root).parts)
            self._submodules.append(outside)
        else:
            inside = repository.prefix_of(self._root)
            names = (".gitignore", ".gitattributes")
            wanted = [inside, *(p + name for p in with_parent_folders([inside]) for name in names)]
        with _explaining_failure(repository, self._revision):
            listed = list(_list_tree(repository, "-r", commit_id, "--", *wanted))
        for path, blob in listed:
            if _REFUSED_PATH.search(path):
                raise UsageError(f"{self._revision} has a file {path!r}, which git would refuse")
            within = path.removeprefix(inside)
            if not NEVER_COUNTED.isdisjoint(within.split("/")) or "/.git/" in f"/{path.lower()}/":
                continue
            is_inside = path.startswith(inside)
            if blob.mode != SUBMODULE_MODE:
                checkout.blobs[path] = blob
                if is_inside and self._wants(outside + within):
                    paths[outside + within] = path
                continue
            is_wanted = is_inside and self._wants(f"{outside}{within}/")
            if is_wanted and (submodule := _submodule(checkout, path)):
                self._list(submodule, resolve_revision(submodule, blob.id))

    def _wants(self, path: str) -> bool:
        return self._only is None or self._fold(path) in self._only


def resolve_revision(repository: Repository, revision: str) -> str:
    """Return the id of the commit that `git diff REVISION` would take for the old state."""
    if found := _RANGE.fullmatch(revision):
        left, right = (resolve_revision(repository, found[s] or "HEAD") for s in ("left", "right"))
        commit_id = repository.ask("merge-base", left, right) if found["dots"] == "..." else left
    else:
        commit_id = repository.commit_id(revision)
    if commit_id:
        return commit_id
    with _explaining_failure(repository, revision):
        is_shallow = repository.run("rev-parse", "--is-shallow-repository").strip() == b"true"
    cure = "check its name, or fetch it"
    if is_shallow:
        cure = "this is a shallow clone, so fetch more of it: git fetch --unshallow"
    elif revision == "HEAD":
        cure = "commit the old state first"
    raise UsageError(f"{revision!r} names no commit in {repository.top}; {cure}")


def file_at(revision: str | None, root: Path, name: str) -> bytes | None:
    """Return one file of a commit, or None if it lacks it. The default, HEAD, need not exist."""
    if (repository := Repository.around(root)) is None:
        return None
    commit_id = resolve_revision(repository, revision) if revision else repository.commit_id("HEAD")
    if commit_id is None:
        return None
    with _explaining_failure(repository, commit_id):
        for _, blob in _list_tree(repository, commit_id, "--", repository.prefix_of(root) + name):
            if not stat.S_ISREG(blob.mode):
                raise UsageError(f"{name} in {revision or 'HEAD'} is no regular file")
            return repository.run("cat-file", "blob", blob.id)
    return None


def _list_tree(repository: Repository, *arguments: str) -> Iterator[tuple[str, Blob]]:
    for record in split_nul(repository.run("ls-tree", "-z", *arguments)):
        about, _, path = record.partition("\t")
        mode, _, object_id = about.split(" ")
        yield path, Blob(int(mode, 8), object_id)


@contextlib.contextmanager
def _explaining_failure(repository: Repository, revision: str) -> Iterator[None]:
    """Turn a git or file error in the block into a `UsageError` that names the repository."""
    try:
        yield
    except (GitError, OSError) as error:
        message = f"the git repository {repository.top} cannot be read; {error}"
        if any((repository.common / "objects/pack").glob("*.promisor")):
            message += (
                f". It is a partial clone, so fetch the old files: git diff --stat {revision}"
            )
        raise UsageError(message) from error


def _submodule(checkout: Checkout, path: str) -> Repository | None:
    """Return a submodule's repository, or None if its files are no part of the workspace."""
    folder, workspace = checkout.repository.top / path, checkout.repository.workspace
    if folder.resolve() == folder and folder.is_dir():
        # `git add -A` records a worktree below the folder as if it were a submodule.
        if is_linked_worktree(folder, workspace):
            return None
        # Git leaves an empty folder for one that is not checked out.
        if (repository := Repository.at(folder, workspace)) or not any(folder.iterdir()):
            return repository
    elif checkout.skips(path):
        return None
    raise UsageError(
        f"the submodule {folder} was removed or is no repository, so its old files are not known; "
        "bring it back with git submodule update --init, or name a commit without it"
    )
