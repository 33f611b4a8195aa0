"""`gungnir demo`."""

import shlex
import sys
import tempfile
from pathlib import Path

import click

from gungnir_loop.cli.progress import coloured, show_progress, usage_line
from gungnir_loop.errors import GungnirError
from gungnir_loop.gate.warnings import is_withheld_from_checks
from gungnir_loop.results import Outcome
from gungnir_loop.runner.api import run
from gungnir_loop.testing import RealHost, ScriptedModel, bash, say, write

_TASK = "Write price.sh: print the price in $1 (cents) as euros, like 12.05"
_TEST = """\
got=$(sh price.sh 1205)
[ "$got" = 12.05 ] || { echo "FAIL: expected 12.05, got $got"; exit 1; }
echo ok
"""
_CHECK = "sh tests/price_test.sh"
_SCRIPT = (
    write("price.sh", 'echo "$(($1 / 100)).$(($1 % 100))"\n'),
    say("Done. The tests pass."),
    write("price.sh", 'printf "%d.%02d\\n" $(($1 / 100)) $(($1 % 100))\n'),
    bash(_CHECK),
    say("Fixed: the cents lacked their leading zero."),
)


@click.command(short_help='Watch a false "done" be refused. Needs no key.')
def demo() -> None:
    """A false "done" under both drivers: real host, scripted model, temporary folder, no key."""
    click.echo(f"Task: {_TASK}")
    click.echo(
        "Confinement: no sandbox. The model is a script on loopback that only writes price.sh and\n"
        "runs its test, in a temporary folder with a scratch home. Telemetry is off."
    )
    with tempfile.TemporaryDirectory(prefix="gungnir-demo-") as root:
        click.secho("\n1. The stock driver, with the scripted model", bold=True)
        with ScriptedModel(*_SCRIPT) as model:
            _believe(_set_up(Path(root, "stock"), model))
        click.secho("\n2. Gungnir, with the same scripted model", bold=True)
        with ScriptedModel(*_SCRIPT) as model:
            _prove(_set_up(Path(root, "gungnir"), model))


def _set_up(root: Path, model: ScriptedModel) -> RealHost:
    host = RealHost(root, model)
    host.env = {name: text for name, text in host.env.items() if not is_withheld_from_checks(name)}
    (host.workspace / "tests").mkdir()
    (host.workspace / "tests" / "price_test.sh").write_text(_TEST)
    return host


def _believe(host: RealHost) -> None:
    click.echo("$ dsh headless TASK")
    ran = host.headless(_TASK, driver="stock")
    if ran.returncode != 0:
        raise GungnirError(f"the host failed: {ran.stderr.strip()}")
    click.echo(f"  {ran.stdout.strip()}\nexit {ran.returncode}\n$ {_CHECK}")
    tested = host.run(shlex.split(_CHECK))
    click.echo(f"  {click.style(tested.stdout.strip(), fg='red')}\nexit {tested.returncode}")


def _prove(host: RealHost) -> None:
    click.echo(f'$ gungnir run TASK --check "{_CHECK}" --protect "tests/**"')
    result = run(
        _TASK,
        checks=[_CHECK],
        protect=["tests/**"],
        cwd=host.workspace,
        env=host.env,
        on_event=lambda event: show_progress(event, err=False),
    )
    spent = f"{usage_line(result.usage)}; scripted model"
    click.echo(f"{coloured(result.outcome)}: {result.reason} ({spent})\nexit {result.exit_code}")
    sys.exit(0 if result.outcome is Outcome.PROVEN else 1)
