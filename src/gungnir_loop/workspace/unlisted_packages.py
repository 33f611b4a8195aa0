"""Packages that were installed beside the declared ones, and that no install would bring."""

import contextlib
import csv
import json
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from gungnir_loop.workspace.packages import mentioned_in, normalized_name, package_records
from gungnir_loop.workspace.tree import parent_folders, split

_REQUIREMENT = re.compile(
    r"""^Requires-Dist: *([\w.-]+)(?:.*extra == ['"]([\w.-]+))?""", re.MULTILINE
)
_ASKS_FOR_EXTRAS = re.compile(r"([\w-]+) *\[([\w, -]+)\]")
_NEEDED_AT_RUN_TIME = ("dependencies", "optionalDependencies", "peerDependencies")


def unlisted_files(
    root: Path, added: Collection[str], manifests: Collection[str], changed: Collection[str]
) -> set[str]:
    """Return the changed paths of each added package that no manifest or other package names.

    `added` has the paths that the user's folder lacks, and `changed` all that differ from it.
    """
    records = package_records(added)
    upgraded = package_records(path for path in changed if path not in added).values()
    own_records = {path: name for path, name in records.items() if _goes_by_its_name(root, path)}
    unlisted = set(own_records.values()).difference(upgraded)
    for manifest in manifests:
        unlisted -= mentioned_in(root / manifest) if unlisted else set()
    if not unlisted:
        return set()
    needs = list(_requirements(root, set(map(_packages_folder, records)), manifests))
    while needed := {other for name, other in needs if name not in unlisted} & unlisted:
        unlisted -= needed
    own = {
        each
        for path, name in own_records.items()
        for each in (_paths_of(root, path, changed) if name in unlisted else ())
    }
    # An empty folder would still be a package to Python.
    others = {
        f for path in changed if path not in own and path[-1] != "/" for f in parent_folders(path)
    }
    own |= {folder for path in own for folder in parent_folders(path) if folder in added} - others
    return own.intersection(changed)


def _packages_folder(record: str) -> str:
    return re.sub(r"(?s)(.*(?:node_modules|site-packages)/).*", r"\1", record)


def _goes_by_its_name(root: Path, record: str) -> bool:
    """Tell whether a package lies inside no other, and was not installed from a URL or a path."""
    is_direct = (root / split(record)[0] / "direct_url.json").exists()
    return not is_direct and record.count("node_modules/") < 2


def _requirements(
    root: Path, folders: Iterable[str], manifests: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """Yield the name of each package in these folders with the name of each one that it needs."""
    patterns = ("*.dist-info/METADATA", "*/package.json", "@*/*/package.json")
    files = (file for folder in folders for each in patterns for file in (root / folder).glob(each))
    asking, optional = [_text_of(root / manifest) for manifest in manifests], []
    for path, name in package_records(str(file.relative_to(root)) for file in files).items():
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            text = _text_of(root / path)
            if path.endswith(".json"):
                fields = json.loads(text)
                needed = [(each, "") for key in _NEEDED_AT_RUN_TIME for each in fields.get(key, ())]
            else:
                needed = _REQUIREMENT.findall(text)
                asking += (line for line in text.splitlines() if _REQUIREMENT.match(line))
            optional += [(name, *map(normalized_name, each)) for each in needed]
    extras = {
        (name, extra.strip())
        for name, listed in _ASKS_FOR_EXTRAS.findall(normalized_name("\n".join(asking)))
        for extra in listed.split(",")
    }
    yield from (
        (name, other) for name, other, extra in optional if not extra or (name, extra) in extras
    )


def _paths_of(root: Path, record: str, changed: Collection[str]) -> list[str]:
    """List the paths of the package that has this record."""
    if not record.endswith("/METADATA"):
        package = record.removesuffix("/package.json")
        return [path for path in changed if f"{path}/".startswith(f"{package}/")]
    with contextlib.suppress(OSError, csv.Error):
        rows = csv.reader(_text_of(root / split(record)[0] / "RECORD").splitlines())
        return [posixpath.normpath(_packages_folder(record) + row[0]) for row in rows if row]
    return [record]


def _text_of(file: Path) -> str:
    """Read a regular file. Anything else, such as a pipe that a command made, is empty."""
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""
