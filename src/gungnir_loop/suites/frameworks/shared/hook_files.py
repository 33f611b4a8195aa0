"""The files that run inside a test runner."""

import json
import shlex
import shutil
from pathlib import Path

from gungnir_loop.runners import SuiteSetup

_HOOKS = Path(__file__).parents[2] / "hooks"


def copy_hooks(language: str, setup: SuiteSetup) -> bool:
    """The sandbox may hide our own folder. False if they are there already."""
    if (setup.folder / language).exists():
        return False
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(_HOOKS / language, setup.folder / language, ignore=ignore)
    wishes = {"only": setup.only, "goes_on": setup.goes_on}
    (setup.folder / language / "wishes.json").write_text(json.dumps(wishes))
    return True


def shell_variables(**values: str | bool) -> str:
    """The first line of a shim. False is the empty string."""
    return (
        " ".join(f"{name}={shlex.quote(str(each or ''))}" for name, each in values.items()) + "\n"
    )
