"""A Makefile runs no test itself, but says how the tests are run."""

import re
from pathlib import PurePosixPath

from gungnir_loop.runners import Runner

_TEST_RULE = re.compile(r"^(?:[\w-]*test[\w-]*|check)\s*:(?!=)(.*(?:\n[\t ].*)*)", re.MULTILINE)
_VARIABLE = re.compile(r"^(?:export\s+)?\w*(?:TEST|JEST|NODE_OPTIONS)\w*\s*[:?+]?=.*", re.MULTILINE)


class Make(Runner):
    name = "make"

    def is_manifest(self, path: str) -> bool:
        return PurePosixPath(path).name.lower() in ("makefile", "gnumakefile", "justfile")

    def settings_in(self, path: str, text: str) -> object:
        return [part.split() for part in _TEST_RULE.findall(text) + _VARIABLE.findall(text)]
