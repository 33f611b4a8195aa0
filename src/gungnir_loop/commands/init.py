"""`gungnir init`: write a project's `gungnir.toml` from one run of its tests."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from anyio import to_thread

from gungnir_loop.commands.local_judge import Listener, local_judge
from gungnir_loop.contract.model import PROJECT_FILE
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.contract.tables import MAX_FILE_BYTES
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.masking import Secrets, assigned_in
from gungnir_loop.place import Place
from gungnir_loop.plugins import local_kinds
from gungnir_loop.suites.suggestion import suggest_test_command
from gungnir_loop.suites.suite_run import WHOLE_COMMAND

_TEMPLATE = """\
# What "done" means here. gungnir run, check and hook use this file unasked.

# Paths that the work must leave alone.
# protect = ["migrations/**"]

[[check]]
# A test must fail before the work and pass after it, and the old tests must pass as written.
tests = {command}
{excuses}
# Any other command that must exit 0.
# [[check]]
# run = "make lint"
"""
_EXCUSES = """\
# These failed already. Take a line out when its test must pass.
may_fail = [
{lines}]
"""


class Initialised(NamedTuple):
    command: str
    excused: Sequence[str]
    warnings: Sequence[str]


async def initialise(
    place: Place, command: str | None, no_sandbox: bool, listener: Listener
) -> Initialised:
    """Run the project's tests, and write a `gungnir.toml` that excuses those that fail."""
    path = place.root / PROJECT_FILE
    if path.exists() or path.is_symlink():
        raise UsageError(f"{PROJECT_FILE} exists already; edit it, or remove it first")
    if not (command := command or suggest_test_command(place.root, place.env.get("PATH"))):
        raise UsageError("no test command was found here; give it with --tests")
    secrets = Secrets([*place.env.items(), *assigned_in(command)])
    if secrets.masked(command) != command:
        raise UsageError(f"that command spells out a secret, which {PROJECT_FILE} would publish")
    kinds = local_kinds(place.env)
    contract = ContractOptions(tests=command, expect="same").to_contract(kinds, place.root)
    lock = await to_thread.run_sync(take_lock, contract, place.root, place.home)
    judge = local_judge(contract, lock, place, kinds, no_sandbox=no_sandbox, listener=listener)
    measured = await judge.measure(0)
    baseline = Baseline.among(measured.baseline)
    failing = [test for test in baseline.run().failing if test not in baseline.flaky]
    named = [test for test in failing if test != WHOLE_COMMAND and secrets.masked(test) == test]
    lines = "".join(f"  {_quoted(_as_pattern(test))},\n" for test in named)
    excuses = _EXCUSES.format(lines=lines) if named else ""
    content = _TEMPLATE.format(command=_quoted(command), excuses=excuses).encode()
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{len(named):,} tests fail, too many to list; is the project set up?")
    with path.open("xb") as file:
        file.write(content)
    is_all_excused = bool(failing) and named == failing and not baseline.denial
    return Initialised(command, named, () if is_all_excused else measured.warnings)


def _as_pattern(test: str) -> str:
    """Return a glob that matches this test alone."""
    return re.sub(r"[*?[]", r"[\g<0>]", test) if re.search("[*?]", test) else test


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
