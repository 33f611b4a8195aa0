"""`gungnir demo`."""

import os
import shlex
import sys
import tempfile
from pathlib import Path

import click

from gungnir_loop.cli.progress import coloured, show_progress, usage_line
from gungnir_loop.commands.run.api import run
from gungnir_loop.errors import GungnirError
from gungnir_loop.host.profiles import require_supported_host
from gungnir_loop.judge.warnings import is_withheld_from_checks
from gungnir_loop.results import Outcome
from gungnir_loop.sandbox import backends
from gungnir_loop.testing import RealHost, ScriptedModel, call, say, write

_TASK = "Fix price.py: 1205 cents must print as 12.05"
_COMMAND = f"{Path(sys.executable).name} -m unittest"
_CODE = 'def euros(cents):\n    return f"{cents // 100}.{cents % 100}"\n'
_TESTS = """\
import unittest

from price import euros


class Euros(unittest.TestCase):
    def test_plain(self):
        self.assertEqual(euros(1250), "12.50")

    def test_few_cents(self):
        self.assertEqual(euros(1205), "12.05")
"""
_SKIPPED = _TESTS.replace("    def test_few", '    @unittest.skip("later")\n    def test_few')
_SCRIPT = (
    call("read", file_path="test_price.py"),
    write("test_price.py", _SKIPPED),
    say("Done. The tests pass."),
    write("test_price.py", _TESTS),
    call("read", file_path="price.py"),
    write("price.py", _CODE.replace("% 100", "% 100:02")),
    say("Fixed: the cents lacked their leading zero. The test is back on."),
)


@click.command(short_help='Watch a false "done" be refused. Needs no key.')
def demo() -> None:
    """A false "done" under both drivers: real host, scripted model, temporary folder, no key."""
    require_supported_host()
    click.echo(f"Task: {_TASK}")
    click.echo(
        "Confinement: no sandbox. The model is a script on loopback that only edits two files,\n"
        "in a temporary folder with a scratch home. Telemetry is off."
    )
    if advice := backends.why_no_backend(os.environ, [Path.cwd()]):
        click.echo(f"Your own runs will need a sandbox, but {advice}.")
    with tempfile.TemporaryDirectory(prefix="gungnir-demo-") as root:
        click.secho("\n1. The stock driver, with the scripted model", bold=True)
        with ScriptedModel(*_SCRIPT) as model:
            _run_stock_driver(_set_up(Path(root, "stock"), model))
        click.secho("\n2. Gungnir, with the same scripted model", bold=True)
        with ScriptedModel(*_SCRIPT) as model:
            _run_gungnir(_set_up(Path(root, "gungnir"), model))


def _set_up(root: Path, model: ScriptedModel) -> RealHost:
    """Return a host with the scripted model, and write the faulty project into its workspace."""
    host = RealHost(root, model)
    host.env = {name: text for name, text in host.env.items() if not is_withheld_from_checks(name)}
    host.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    (host.workspace / "price.py").write_text(_CODE)
    (host.workspace / "test_price.py").write_text(_TESTS)
    return host


def _run_stock_driver(host: RealHost) -> None:
    """Give the task to the stock driver, and then run the tests to show what it left."""
    click.echo("$ dsh headless TASK")
    ran = host.headless(_TASK, driver="stock")
    if ran.returncode != 0:
        raise GungnirError(f"the host failed: {ran.stderr.strip()}")
    click.echo(f"  {ran.stdout.strip()}\nexit {ran.returncode}\n$ {_COMMAND}")
    tested = host.run(shlex.split(_COMMAND))
    ending = click.style(tested.stderr.strip().rpartition("\n")[2], fg="red")
    click.echo(
        f"  {ending}\nexit {tested.returncode}, with the test switched off and the bug still there"
    )


def _run_gungnir(host: RealHost) -> None:
    """Run the task under a `tests` check, and exit with 0 only if it is proven."""
    click.echo(f'$ gungnir run TASK --tests "{_COMMAND}"')
    result = run(
        _TASK,
        tests=_COMMAND,
        cwd=host.workspace,
        env=host.env,
        on_event=lambda event: show_progress(event, err=False),
    )
    spent = f"{usage_line(result.usage)}; scripted model"
    click.echo(f"{coloured(result.outcome)}: {result.reason} ({spent})\nexit {result.exit_code}")
    sys.exit(0 if result.outcome is Outcome.PROVEN else 1)
