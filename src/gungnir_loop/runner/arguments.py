"""From the arguments of a run to the order that its host is given."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from gungnir_loop.errors import NO_PROVE, UsageError
from gungnir_loop.gate.contract.file import parse_contract, with_distinct_names
from gungnir_loop.plugins import Plugins
from gungnir_loop.prove.given_contract import GivenContract


def given_by_arguments(
    plugins: Plugins,
    file: Path | None,
    checks: Sequence[str],
    protect: Sequence[str],
    limits: Mapping[str, Any],
) -> GivenContract | None:
    """Arguments add to the file's checks and protected paths, and override its limits."""
    limits = {key: value for key, value in limits.items() if value is not None}
    if "prove" not in plugins.names:
        if file or checks or protect or limits:
            raise UsageError(NO_PROVE)
        return None
    kinds = plugins.check_kinds()
    order = GivenContract.from_contract_file(file, kinds) if file else GivenContract()
    written = {"check": [{"run": run} for run in checks], "protect": [*protect], "limits": limits}
    flags = parse_contract(written, "arguments", Path(), kinds)
    flag_limits = {key: getattr(flags.limits, key) for key in limits}
    contract = attrs.evolve(
        order.contract,
        checks=with_distinct_names(order.contract.checks + flags.checks),
        protect=order.contract.protect + flags.protect,
        limits=attrs.evolve(order.contract.limits, **flag_limits),
    )
    return attrs.evolve(
        order, contract=contract, flag_limits=flag_limits, flag_demands=(*checks, *flags.protect)
    )
