"""The file that keeps secrets out of the ledger, which can never be scrubbed and may be shared.

A resume needs the task, the commands and the ids of tests as they were. So a secret in one of them
goes to a file of its own, and the ledger holds a reference. If that file is deleted, the ledger
still opens, with the references in those places.
"""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from gungnir_loop.masking import Secrets, variables_in_prose, with_url_passwords

_REFERENCE = re.compile(r"\[secret#([0-9a-f]{32})\]")
_BEGIN_A_TURN = {"contract", "message"}


class Vault:
    def __init__(self, path: Path, env: Mapping[str, str]) -> None:
        self._path, self._env = path, env
        self._values: dict[str, str] = {}
        self._keys: dict[tuple[str, str], str] = {}
        """By the name of the variable, and the value."""
        self._read_bytes = 0
        self._known: dict[str, Secrets] = {}
        """By workspace."""

    def without_secrets(self, data: Mapping[str, Any], workspace: str) -> Any:
        """Return the data with a reference in place of each secret, and store those secrets."""
        texts = "\n".join(_strings_in(data))
        typed = variables_in_prose([texts])
        if workspace not in self._known or _BEGIN_A_TURN & data.keys() or Secrets(typed).masks:
            # What was typed once may come again in the id of a test.
            self._known[workspace] = Secrets.known(workspace, self._env, typed, self.held())
        secrets = self._known[workspace].within(texts, self._store_secret)
        if not secrets.masks and "://" not in texts:
            return data

        def with_references(text: str) -> str:
            return with_url_passwords(secrets.masked(text), partial(self._store_secret, "URL"))

        return _map_strings(data, with_references)

    def with_secrets(self, data: Mapping[str, Any]) -> Any:
        """Return the data with each known reference replaced by its secret."""

        def value_of(found: re.Match[str]) -> str:
            return whole(self._values[found[1]]) if found[1] in self._values else found[0]

        def whole(text: str) -> str:
            """Replace the references in a text. A URL's password may hold another secret."""
            return _REFERENCE.sub(value_of, text)

        self._catch_up()
        return _map_strings(data, whole)

    def held(self) -> list[tuple[str, str]]:
        """Return the name and value of each stored secret."""
        self._catch_up()
        return [(name, value) for name, value in self._keys if not _REFERENCE.search(value)]

    def _store_secret(self, name: str, value: str) -> str:
        """Return the reference that stands for a secret, adding a new one to the vault's file."""
        if (name, value) not in self._keys:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            key = uuid.uuid4().hex
            with open(self._path, "ab", opener=partial(os.open, mode=0o600)) as file:
                # It begins a line, in case a full disk has left half of one.
                file.write(f"\n{json.dumps([key, name, value])}\n".encode())
            self._keys[name, value] = key
        return f"[secret#{self._keys[name, value]}]"

    def _catch_up(self) -> None:
        size = self._path.stat().st_size if self._path.exists() else 0
        if size != self._read_bytes:
            self._keys, self._read_bytes = {}, size
            for line in self._path.read_bytes().splitlines() if size else ():
                with contextlib.suppress(ValueError):
                    key, name, value = json.loads(line)
                    self._values[key], self._keys[name, value] = value, key


def _strings_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, Mapping | list | tuple):
        for each in data.items() if isinstance(data, Mapping) else data:
            yield from _strings_in(each)


def _map_strings(data: Any, changed: Callable[[str], str]) -> Any:
    """Apply a function to every string in JSON data."""
    if isinstance(data, Mapping):
        return {_map_strings(k, changed): _map_strings(v, changed) for k, v in data.items()}
    if isinstance(data, list | tuple):
        return [_map_strings(each, changed) for each in data]
    return changed(data) if isinstance(data, str) else data
