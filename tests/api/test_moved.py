"""Programs written against the first release keep working."""

import importlib
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from gungnir_loop.checks import CheckContext
from gungnir_loop.gate.contract.file import parse_contract
from gungnir_loop.plugins import Plugins

LINES = Path(__file__).with_name("first-release.txt").read_text().splitlines()
FIRST_RELEASE = {module: names for module, *names in map(str.split, LINES)}


def test_each_of_its_modules_still_has_each_of_its_names():
    assert [
        f"{module}.{name}"
        for module, names in FIRST_RELEASE.items()
        for name in ("__name__", *names)
        if not hasattr(importlib.import_module(module), name)
    ] == []


def test_a_former_path_works_as_a_programs_first_import_and_gives_the_same_classes():
    program = """if True:
        from gungnir_loop.prove.ledger import *
        from gungnir_loop.prove import state
        import gungnir_loop.ledger.store, gungnir_loop.ledger.run_state
        assert Ledger is gungnir_loop.ledger.store.Ledger
        assert state.On.ENDED is gungnir_loop.ledger.run_state.RunEvent.ENDED
    """
    assert subprocess.run([sys.executable, "-P", "-c", program]).returncode == 0


def test_a_name_that_never_was_is_still_an_error():
    with pytest.raises(ImportError, match="Nothing"):
        from gungnir_loop.prove.state import Nothing  # noqa: F401


def test_its_gate_still_judges(tmp_path):
    from gungnir_loop.prove.gate import Gate
    from gungnir_loop.prove.order import take_seal
    from gungnir_loop.prove.workspace import Workspace

    root = tmp_path / "project"
    root.mkdir()
    (root / "kept").write_text("as it was")
    kinds = Plugins({}).check_kinds()
    contract = parse_contract({"protect": ["kept"], "check": [{"human": "ok?"}]}, "", root, kinds)
    seal = take_seal(contract, root, tmp_path / "home")
    (root / "kept").write_text("altered")
    context = CheckContext(answer="", read=None, stamp=None, shell=None)
    gate = Gate(contract, seal, Workspace(root), {kind.key: kind for kind in kinds}, context)
    verdicts, _, _ = anyio.run(gate.judge)
    assert ([each.status for each in verdicts], list(seal.files)) == (["fail", "open"], ["kept"])


def test_renamed_arguments_and_attributes_keep_their_former_names(tmp_path):
    from gungnir_loop.prove.order import Order
    from gungnir_loop.prove.state import RunState, Seal
    from gungnir_loop.runner.attempt import Attempt

    seal = Seal({}, {"kept": "digest"})
    order = Order(seal=seal)
    attempt = Attempt(task="mend it", order=order, workspace=tmp_path, home=tmp_path)
    assert attempt.order.seal is attempt.given.lock is seal
    assert RunState(seal=seal).lock is RunState()._replace(seal=seal).seal is seal
    assert order.reguarded(order.contract, tmp_path) == order.contract
