"""What Jest, Vitest and `node --test` share: the way into Node, and `package.json`."""

import json
import re
from pathlib import PurePosixPath
from typing import ClassVar

from gungnir_loop.runners import Runner, SuiteSetup
from gungnir_loop.suites.frameworks.shared.hook_files import copy_hooks

_ENDINGS = ("[jt]s", "[jt]sx", "[cm][jt]s")
_SECTIONS = ("jest", "vitest", "mocha", "ava", "tap", "nyc", "c8")
_RUNS_TESTS = re.compile(r"test|jest|mocha|\b(unit|spec|ava|tape?|uvu)\b")
# `NODE_OPTIONS=--experimental-vm-modules jest` would shut us out.
_KEEP_THE_OPTIONS = """\
[[ $NODE_OPTIONS == *"$GUNGNIR_NODE_OPTIONS"* ]] ||
  export NODE_OPTIONS="$GUNGNIR_NODE_OPTIONS $NODE_OPTIONS\""""


def scripts(*stems: str) -> tuple[str, ...]:
    return tuple(f"{stem}.{ending}" for stem in stems for ending in _ENDINGS)


class JavaScriptRunner(Runner):
    reports_its_end = True
    test_files: ClassVar = scripts("*.test", "*.spec", "*.test-d", "**/__tests__/**/*")

    def attach(self, setup: SuiteSetup) -> None:
        if copy_hooks("node", setup):
            hook = json.dumps(str(setup.folder / "node" / "preload.cjs"), ensure_ascii=False)
            setup.export("GUNGNIR_NODE_OPTIONS", f"--require {hook}")
            setup.prepend("NODE_OPTIONS", f"--require {hook}")
            setup.shim("node", _KEEP_THE_OPTIONS)

    def is_manifest(self, path: str) -> bool:
        return PurePosixPath(path).name == "package.json"

    def settings_in(self, path: str, text: str) -> object:
        try:
            manifest = json.loads(text)
            return {key: manifest[key] for key in _SECTIONS if key in manifest} | {
                f"scripts.{name}": script
                for name, script in manifest.get("scripts", {}).items()
                if _RUNS_TESTS.search(f"{name} {script}") and "no test specified" not in script
            }
        except (ValueError, TypeError, AttributeError):
            return None
