"""Rewriting the workspace's path to that of a copy: in ignored files, variables and commands.

Installs and builds record the folder that they were made in. Commands cannot read the real
workspace, so a path that is missed here fails, and never leads to the wrong code.
"""

import fnmatch
import json
import os
import re
import shlex
import stat
from collections.abc import Mapping
from pathlib import Path

PNPM_STORE = "pnpm-store"
"""Its name in the private cache."""
_MAX_BYTES = 16 << 20
# Not every text file is rewritten: in a container the workspace is often `/app` or `/src`, and
# packages hold those strings for other reasons.
_SCRIPT_FOLDERS = ("/bin/", "/.bin/")
_NAMES = (
    *("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py", "_*_editable*.py"),
    *("direct_url.json", "pyvenv.cfg", ".modules.yaml", ".pnpm-workspace-state*.json"),
    *("CMakeCache.txt", "*.cmake", "*.make", "*.ninja", "Makefile", "Makefile2", "link.txt"),
    *("*.o.d", "*.internal", "config.status", "package_config.json", ".env", ".env.*"),
)
_HAS_SUCH_A_NAME = re.compile("|".join(map(fnmatch.translate, _NAMES))).match
_PATH_START = r"(?:(?<![\w.~/*})-])|(?<=://)|(?<=:///)|(?<=-[IL]))"
_PATH_END = r"(?![\w.+@~-])"
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\\'"]+""", re.DOTALL)
_STORE_SETTING = re.compile(rb"""(?m)^( *"?storeDir"?: *)["']?.*/(v\d+)["']?(,?)$""")
_REDIRECT = Path(__file__).with_name("redirect")


class Relocation:
    """Replaces each old folder's path with the new one's."""

    def __init__(
        self, workspace: Path, source: Path, copy: Path, cache: Path | None = None
    ) -> None:
        """`source` is the workspace or the model's copy of it. `cache` is the private one."""
        self._workspace, self._copy, self._cache = workspace, copy, cache
        typed = Path(os.environ.get("PWD", workspace))  # it may lead there through a link
        old = {workspace, source, typed if typed.resolve() == workspace else workspace}
        self._new = {str(each): str(copy) for each in old}
        for each in old:
            self._new[each.as_uri()] = copy.as_uri()
        longest_first = map(re.escape, sorted(self._new, key=len, reverse=True))
        self._old = re.compile(f"{_PATH_START}(?:{'|'.join(longest_first)}){_PATH_END}")

    def text(self, text: str) -> str:
        return self._old.sub(lambda found: self._new[found[0]], text)

    def rewrite(self, path: str, info: os.stat_result) -> bool:
        """Rewrite an ignored file or link on disk. Return whether it held an old path."""
        if stat.S_ISLNK(info.st_mode):
            if (target := self.text(old := os.readlink(path))) != old:
                os.unlink(path)
                os.symlink(target, path)
            return target != old
        folder, _, name = path.rpartition("/")
        is_such_a_file = f"{folder}/".endswith(_SCRIPT_FOLDERS) or _HAS_SUCH_A_NAME(name)
        if not (is_such_a_file and stat.S_ISREG(info.st_mode)) or info.st_size > _MAX_BYTES:
            return False
        with open(path, "rb") as stream:
            content = self._content(before := stream.read())
        if name == ".modules.yaml":  # pnpm refuses packages from another store than its own
            content = _STORE_SETTING.sub(self._private_store, content)
        if content != before:
            os.unlink(path)  # it may be read-only, or a hard link
            with open(path, "xb") as stream:
                stream.write(content)
            os.chmod(path, stat.S_IMODE(info.st_mode))
        return content != before

    def _private_store(self, setting: re.Match[bytes]) -> bytes:
        if self._cache is None:
            return setting[0]
        store = json.dumps(str(self._cache / PNPM_STORE / setting[2].decode()))
        return setting[1] + store.encode() + setting[3]

    def _content(self, content: bytes) -> bytes:
        """Rewrite a text file. A script's interpreter is quoted if its path now needs that."""
        if b"\0" in content:
            return content
        text = os.fsdecode(content)
        line = re.match(r"#! *(\S+)", text)
        if line and (program := self.text(line[1])) != line[1] and re.search(r"\s", program):
            rest = self.text(text[line.end() :])
            return os.fsencode(f"#!/usr/bin/env -S {shlex.quote(program)}{rest}")
        return os.fsencode(self.text(text))

    def command(self, command: str) -> str:
        """Rewrite a shell command, with the new path quoted as its place there requires."""

        def rewrite(part: re.Match[str]) -> str:
            quote = part[0][0] if part[0][0] in "'\"" else ""
            return self._old.sub(lambda found: _escaped(self._new[found[0]], quote), part[0])

        return _QUOTED.sub(rewrite, command)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Rewrite the variables, and add those that redirect a Python outside the workspace."""
        redirect = self.text(str(_REDIRECT))
        moved = {name: self.text(value) for name, value in env.items()}
        others = (each for each in moved.get("PYTHONPATH", "").split(os.pathsep) if each)
        return moved | {
            "PYTHONPATH": os.pathsep.join(dict.fromkeys([redirect, *others])),
            "GUNGNIR_COPY_OF": str(self._workspace),
            "GUNGNIR_COPY": str(self._copy),
        }


def _escaped(text: str, quote: str) -> str:
    quoted = shlex.quote(text)
    return text if quoted == text else f"{quote}{quoted}{quote}"
