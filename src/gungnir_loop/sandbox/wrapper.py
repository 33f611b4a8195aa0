"""The program that the host starts in place of `bwrap`, so that the model's commands get ours."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from gungnir_loop.sandbox.confinement import Confinement

# It adds our arguments after the host's. If those leave the workspace read-only, ours open nothing.
_SCRIPT = """\
for ((gungnir_end = 1; gungnir_end <= $#; gungnir_end++)); do
  [[ ${{!gungnir_end}} == -- ]] && break
done
[[ " ${{*:1:gungnir_end}} " == *" --bind "* ]] ||
  exec {bwrap} "${{@:1:gungnir_end-1}}" {closing} "${{@:gungnir_end}}"
exec {bwrap} "${{@:1:gungnir_end-1}}" {arguments} "${{@:gungnir_end}}"
"""


def wrapper_command(confinement: Confinement, copies: Sequence[Path] = ()) -> list[str] | None:
    """None where bubblewrap cannot be used. `copies` are a view's own, outside the workspace.

    It runs unconfined, so all of it is in its arguments and it reads no file. With `-p`, bash
    takes no start-up file, option or function from the environment.
    """
    bash, bwrap = confinement.program("bash"), confinement.program("bwrap")
    if bash is None or bwrap is None or confinement.trouble:
        return None
    binds = [word for each in map(str, copies) for word in ("--bind", each, each)]
    arguments = shlex.join([*confinement.bubblewrap_arguments(), *binds])
    closing = shlex.join(confinement.closing_arguments())
    script = _SCRIPT.format(bwrap=shlex.quote(bwrap), closing=closing, arguments=arguments)
    return [bash, "--norc", "-p", "-c", script, "bwrap"]


def is_wrapper(command: Sequence[str]) -> bool:
    return any(word.startswith(_SCRIPT.partition("\n")[0]) for word in command)
