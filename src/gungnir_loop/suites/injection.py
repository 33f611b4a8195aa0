"""How our code gets into the user's test command: variables, shims on the PATH, and hooks.

A shim is a bash script that has a program's name and comes before it on the PATH. A hook is a file
of `hooks/` that a test runner loads. Both live in the run's scratch folder, never in the project.
"""

import json
import shlex
import shutil
from pathlib import Path

from gungnir_loop.runners import REPEATS, REPORTS, SuiteSetup

_HOOKS = Path(__file__).parent / "hooks"
_SHIM = """\
#!/usr/bin/env bash
shopt -s extglob
shims={folder} here={folder}/{program}
claim() {{
  report=${reports}/$1.$$.$RANDOM
  unset {reports}
  PATH=${{PATH//"$shims"\\/*([^:]):/}}
}}
real=$(PATH=${{PATH#*"$here:"}}; command -v {program})
# A version manager may look the program up again, and must not find this file.
if [[ $GUNGNIR_SHIM == "$$ {program}" || -z ${reports} ]]; then
  export PATH=${{PATH//"$here:"/}}
  real=$(command -v {program})
  exec "$real" "$@"
fi
export GUNGNIR_SHIM="$$ {program}"
if [[ $(pwd -P)/ == "$GUNGNIR_TEST_ROOT"/* ]]; then
{script}
fi
exec "$real" "$@"
"""


def copy_hooks(language: str, setup: SuiteSetup) -> bool:
    """Copy a language's hooks to where the sandbox shows them. Return False if they are there."""
    if (setup.folder / language).exists():
        return False
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(_HOOKS / language, setup.folder / language, ignore=ignore)
    request = {
        "only": setup.only,
        "goes_on": setup.goes_on,
        "repeated": setup.repeated,
        "repeats": REPEATS,
    }
    (setup.folder / language / "request.json").write_text(json.dumps(request))
    return True


def shell_variables(**values: str | bool) -> str:
    """Return a line of bash that sets these variables. False becomes the empty string."""
    return (
        " ".join(f"{name}={shlex.quote(str(each or ''))}" for name, each in values.items()) + "\n"
    )


def build_script(setup: SuiteSetup) -> str:
    """Write the shims, and return the command after the lines that set its variables and PATH."""
    (setup.folder / "reports").mkdir()
    setup.export(REPORTS, str(setup.folder / "reports"))
    lines = [f"export {name}={shlex.quote(value)}" for name, value in setup.variables.items()]
    for name, (value, separator) in setup.prefixes.items():
        lines.append(f'export {name}={shlex.quote(value)}"${{{name}:+{separator}${name}}}"')
    for program, script in setup.shims.items():
        shim = setup.folder / "shims" / program / program
        shim.parent.mkdir(parents=True)
        folder = shlex.quote(str(setup.folder / "shims"))
        shim.write_text(
            _SHIM.format(folder=folder, program=program, script=script, reports=REPORTS)
        )
        shim.chmod(0o755)
        lines.append(f'command -v {program} >/dev/null && PATH={folder}/{program}:"$PATH"')
    return "; ".join([*lines, setup.command])
