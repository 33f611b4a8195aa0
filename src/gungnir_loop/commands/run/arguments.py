"""From the arguments of a run to the contract that its host is given."""

from pathlib import Path

import attrs

from gungnir_loop.contract.model import TESTS
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.contract.project_file import project_contract, read_project_file
from gungnir_loop.errors import NO_PROVE, UsageError
from gungnir_loop.plugins import Plugins
from gungnir_loop.supervisor.given_contract import GivenContract, demands_of


def given_by_options(
    plugins: Plugins, options: ContractOptions, workspace: Path, is_resumed: bool = False
) -> GivenContract | None:
    """Return the contract to give the host, or None with no Prove layer.

    Options add to a named file's checks and paths, and override its limits.
    """
    has_its_own = options.contract or options.no_contract or is_resumed
    written = None if has_its_own else read_project_file(workspace)
    if "prove" not in plugins.names:
        if (
            options.asks_for_proof
            or written
            or options.given_limits
            or options.given_sessions
            or options.writable
            or options.readable
            or options.pass_env
            or options.hide
        ):
            raise UsageError(NO_PROVE)
        return None
    kinds = plugins.check_kinds()
    if written is not None:
        contract = project_contract(written, options, kinds, workspace)
        limits = {key: getattr(contract.limits, key) for key in written.get("limits", ())}
        return GivenContract(contract=contract, file_limits=limits, flag_grants=contract.grants)
    given = GivenContract()
    if options.contract:
        given = GivenContract.from_contract_file(Path(options.contract), kinds)
    if is_resumed and not (options.contract or options.checks or options.test_commands):
        # They are for the suites of the locked contract.
        given = attrs.evolve(given, flag_test_options=options.test_options)
        options = attrs.evolve(options, expect=None, may_fail=(), may_change=())
    contract = options.added_to(given.contract, kinds, workspace)
    own = contract.checks[len(given.contract.checks) :]
    flags = attrs.evolve(
        contract,
        checks=tuple(check for check in own if check.kind == TESTS),
        protect=contract.protect[len(given.contract.protect) :],
    )
    return attrs.evolve(
        given,
        contract=contract,
        flag_limits={key: getattr(contract.limits, key) for key in options.given_limits},
        flag_grants=options.to_contract(kinds, workspace).grants,
        flag_demands=(*options.checks, *sorted(demands_of(flags))),
    )
