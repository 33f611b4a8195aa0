"""Jest, Vitest, Mocha and `node --test`, which report through the files in `hooks/node/`.

NODE_OPTIONS loads `preload.cjs` into every Node that the command starts. Where that Node is a test
runner, the file adds our reporter to its arguments.
"""

import json
import re
from pathlib import PurePosixPath
from typing import ClassVar

from gungnir_loop.runners import Embedded, Runner, SuiteSetup
from gungnir_loop.suites.injection import copy_hooks

_ENDINGS = ("[jt]s", "[jt]sx", "[cm][jt]s")
_SECTIONS = ("jest", "vitest", "mocha", "ava", "tap", "nyc", "c8")
_RUNS_TESTS = re.compile(r"test|jest|mocha|\b(unit|spec|ava|tape?|uvu)\b")
# `NODE_OPTIONS=--experimental-vm-modules jest` would shut us out.
_KEEP_NODE_OPTIONS = """\
[[ $NODE_OPTIONS == *"$GUNGNIR_NODE_OPTIONS"* ]] ||
  export NODE_OPTIONS="$GUNGNIR_NODE_OPTIONS $NODE_OPTIONS\""""
# Node wants a destination for each reporter once there are two.
_ADD_THE_REPORTER = """\
testing= reporters=0 destinations=0
for word; do
  case $word in
    --test) testing=1 ;;
    --test-reporter-destination*) ((++destinations)) ;;
    --test-reporter*) ((++reporters)) ;;
    *.js | *.[cm]js | */.bin/* | */bin/*) [[ $previous == -* && $previous != *=* ]] || break ;;
  esac
  previous=$word
done
if [[ $testing && $NODE_OPTIONS != *--test-reporter* ]]; then
  ours=(--test-reporter="$GUNGNIR_NODE_REPORTER" --test-reporter-destination=stdout)
  ((reporters)) || ours+=(--test-reporter=spec)
  ((destinations)) || ours+=(--test-reporter-destination=stdout)
  if [[ $GUNGNIR_NODE_PRELOAD ]]; then
    export GUNGNIR_NODE_SELECTS=1
    ours+=(--require "$GUNGNIR_NODE_PRELOAD")
    for word; do
      [[ $word == --test-coverage-@(lines|branches|functions)=* ]] || ours+=("$word")
    done
    set --
  fi
  set -- "${ours[@]}" "$@"
fi"""
_IN_SOURCE = re.compile(r"if\s*\(import\.meta\.vitest\)\s*\{")
_TITLE = re.compile(r"""\b(?:it|test)(?:\.\w+)*\(\s*(['"`])(.+?)\1""")
_BRACE = re.compile("[{}]")


def script_patterns(*stems: str) -> tuple[str, ...]:
    """Return a pattern for each of these names with each ending of JavaScript and TypeScript."""
    return tuple(f"{stem}.{ending}" for stem in stems for ending in _ENDINGS)


class JavaScriptRunner(Runner):
    """Loads our hook into Node, and finds the settings for tests in `package.json`."""

    reports_its_end = True
    test_files: ClassVar = script_patterns("*.test", "*.spec", "*.test-d", "**/__tests__/**/*")

    def attach(self, setup: SuiteSetup) -> None:
        if copy_hooks("node", setup):
            hook = json.dumps(str(setup.folder / "node" / "preload.cjs"), ensure_ascii=False)
            setup.export("GUNGNIR_NODE_OPTIONS", f"--require {hook}")
            setup.prepend("NODE_OPTIONS", f"--require {hook}")
            setup.shim("node", _KEEP_NODE_OPTIONS)

    def is_manifest(self, path: str) -> bool:
        return PurePosixPath(path).name == "package.json"

    def settings_in(self, path: str, text: str) -> object:
        """Return the test settings and test scripts in a `package.json`, or None if malformed."""
        try:
            manifest = json.loads(text)
            return {key: manifest[key] for key in _SECTIONS if key in manifest} | {
                f"scripts.{name}": script
                for name, script in manifest.get("scripts", {}).items()
                if _RUNS_TESTS.search(f"{name} {script}") and "no test specified" not in script
            }
        except (ValueError, TypeError, AttributeError):
            return None


class Jest(JavaScriptRunner):
    name = "jest"
    support_files: ClassVar = (
        *("jest.config.*", "jest[.-]*.json", ".npmrc", ".nycrc*", ".c8rc*"),
        *script_patterns(
            "jest[.-]setup*", "jest.*.config", "setup[-.]jest", "setupTests", "test[-.]setup"
        ),
    )


class Mocha(JavaScriptRunner):
    name = "mocha"
    support_files: ClassVar = (".mocharc*", "mocha.opts")


class NodeTest(JavaScriptRunner):
    name = "node"
    test_files: ClassVar = script_patterns("*[-_]test", "test")

    def attach(self, setup: SuiteSetup) -> None:
        super().attach(setup)
        setup.export("GUNGNIR_NODE_REPORTER", (setup.folder / "node" / "node-test.cjs").as_uri())
        if setup.only is not None:  # it ends the process of each file that is not wanted
            setup.export("GUNGNIR_NODE_PRELOAD", str(setup.folder / "node" / "preload.cjs"))
        setup.shim("node", _ADD_THE_REPORTER)

    def is_manifest(self, path: str) -> bool:
        return False


class Vitest(JavaScriptRunner):
    name = "vitest"
    support_files: ClassVar = (
        "vitest.workspace.*",
        *script_patterns("vitest*.config*", "vitest[.-]setup"),
    )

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


def end_of_block(text: str, start: int) -> int:
    """Return the index after the brace that closes the block whose content begins at `start`."""
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(text)
