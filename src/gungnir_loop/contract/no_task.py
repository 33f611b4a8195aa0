"""The contract for work of which nobody said that it is a fix, as under `check` and hooks."""

import attrs

from gungnir_loop.contract.model import TESTS, Contract

FIXED_IF_CODE = "fixed if code"
"""An `expect` that no user writes: a witness is due only for code that no old test covers."""


def with_no_task(contract: Contract) -> Contract:
    checks = (
        attrs.evolve(each, settings={"expect": FIXED_IF_CODE, **each.settings})
        if each.kind == TESTS
        else each
        for each in contract.checks
    )
    return attrs.evolve(contract, checks=tuple(checks))
