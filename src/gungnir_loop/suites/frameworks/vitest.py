"""Vitest, through a reporter that is added to its arguments."""

import re
from pathlib import PurePosixPath
from typing import ClassVar

from gungnir_loop.runners import Embedded
from gungnir_loop.suites.frameworks.shared.braces import end_of_block
from gungnir_loop.suites.frameworks.shared.javascript import JavaScriptRunner, scripts

_IN_SOURCE = re.compile(r"if\s*\(import\.meta\.vitest\)\s*\{")
_TITLE = re.compile(r"""\b(?:it|test)(?:\.\w+)*\(\s*(['"`])(.+?)\1""")


class Vitest(JavaScriptRunner):
    name = "vitest"
    support_files: ClassVar = ("vitest.workspace.*", *scripts("vitest*.config*", "vitest[.-]setup"))

    def is_manifest(self, path: str) -> bool:
        return PurePosixPath(path).name.startswith("vite.config.")

    def settings_in(self, path: str, text: str) -> object:
        found = re.search(r"\btest\s*:\s*\{", text)
        return found and text[found.end() : end_of_block(text, found.end())].split()

    def may_embed(self, path: str) -> bool:
        return re.search(r"\.[cm]?[jt]sx?$", path) is not None

    def embedded_in(self, path: str, text: str) -> Embedded:
        if not (found := _IN_SOURCE.search(text)):
            return Embedded(text.strip(), {}, {})
        end = end_of_block(text, found.end())
        _, *parts = _TITLE.split(text[found.end() : end])
        tests = {
            f"{path} > {title}": source.rstrip("}); \n")
            for title, source in zip(parts[1::3], parts[2::3], strict=True)
        }
        expectations = {
            key: re.findall(r"(?:expect|assert)\b.*[^\s});]", source)
            for key, source in tests.items()
        }
        return Embedded((text[: found.start()] + text[end:]).strip(), tests, expectations)
