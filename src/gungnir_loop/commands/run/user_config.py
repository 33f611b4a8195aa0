"""`config.toml`: the user's own defaults for new runs, which contracts and options override."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import attrs

from gungnir_loop.commands.run.connection import ModelOptions
from gungnir_loop.commands.run.servers import origin_of, split_model
from gungnir_loop.contract.file import read_limits
from gungnir_loop.contract.model import PROJECT_FILE, TESTS, Contract
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.contract.tables import Table, read_toml
from gungnir_loop.errors import NO_PROVE, UsageError
from gungnir_loop.host.catalog import REASONING_LEVELS
from gungnir_loop.supervisor.given_contract import GivenContract

CONFIG_VARIABLE = "GUNGNIR_CONFIG"


def config_path(env: Mapping[str, str]) -> Path | None:
    """Return where the file is looked for. Only `env` says so, never this process's own."""
    if named := env.get(CONFIG_VARIABLE):
        return Path(named).expanduser()
    # A relative folder would be in the workspace, which must not choose the server.
    for folder in (Path(env.get("XDG_CONFIG_HOME", "")), Path(env.get("HOME", ""), ".config")):
        if folder.is_absolute():
            return folder / "gungnir-loop" / "config.toml"
    return None


@attrs.frozen(kw_only=True)
class UserConfig:
    model: str | None = None
    base_url: str | None = None
    then: tuple[str, ...] = ()
    examiner: str | None = None
    reasoning: str | None = None
    limits: Mapping[str, Any] = attrs.field(factory=dict)
    """Those that the file sets, by their names in `Limits`."""

    @classmethod
    def load(cls, env: Mapping[str, str]) -> Self:
        """Read the file, if there is one. Raises `UsageError` with every fault in it."""
        path = config_path(env)
        if path is None or not (env.get(CONFIG_VARIABLE) or path.is_symlink() or path.exists()):
            return cls()
        written = read_toml(path)
        if isinstance(written.get("then"), str):
            written["then"] = [written["then"]]
        table = Table(written)
        texts = {key: _text(table, key) for key in ("model", "base_url", "examiner", "reasoning")}
        then, limits = table.texts("then", str.strip) or (), table.table("limits")
        values = attrs.asdict(read_limits(limits))
        config = cls(**texts, then=then, limits={k: values[k] for k in limits.data if k in values})
        table.refuse_unknown_keys()
        config._note_faults(table)
        table.raise_faults(path)
        return config

    def _note_faults(self, table: Table) -> None:
        """Record a fault in `table` for each invalid address, reasoning level or model name."""
        if self.base_url is not None and origin_of(self.base_url) is None:
            table.fault("base_url", 'must be an HTTP address, like "http://localhost:11434/v1"')
        if self.reasoning not in (None, *REASONING_LEVELS):
            table.fault("reasoning", f"must be one of {', '.join(REASONING_LEVELS)}")
        names = [("model", self.model), ("examiner", self.examiner)]
        for key, name in [*names, *(("then", each) for each in self.then)]:
            try:
                split_model(name or "")
            except UsageError as error:
                table.fault(key, str(error))

    @property
    def model_names(self) -> list[str]:
        return [name for name in (self.model, *self.then, self.examiner) if name]

    def for_options(self, given: ModelOptions) -> Self:
        """Leave out the file's models if `--base-url` changes what their names would mean."""
        if given.base_url is None or bool(given.base_url) == bool(self.base_url):
            return self
        return self.without_models()

    def without_models(self) -> Self:
        """Keep the limits alone, since all else was chosen for the file's own models."""
        return type(self)(limits=self.limits)

    def for_contract(self, contract: Contract, stated_limits: Mapping[str, Any]) -> Self:
        """Leave out what the contract states for itself, and what this run cannot use.

        A default must not make a run fail, as an examiner would one that has no tests.
        """
        limits = {key: value for key, value in self.limits.items() if key not in stated_limits}
        then, examiner = self.then, self.examiner
        if attempts := contract.best_of or stated_limits.get("attempts"):
            then = then[: attempts - 1]
        if (then or examiner or "attempts" in limits) and not _can_use_views(contract):
            then, examiner = (), None
            limits.pop("attempts", None)
        if all(check.kind != TESTS for check in contract.checks):
            examiner = None
        return attrs.evolve(self, then=then, examiner=examiner, limits=limits)

    def fill_models(self, given: ModelOptions) -> ModelOptions:
        """Return the options, with the file's value for each one that was left out."""
        return attrs.evolve(
            given,
            model=given.model or self.model,
            base_url=self.base_url if given.base_url is None else given.base_url or None,
            then=given.then or self.then,
            reasoning=given.reasoning or self.reasoning,
        )

    def fill_contract(self, contract: Contract) -> Contract:
        """Return the contract with these limits, and with this examiner if it has none."""
        limits = attrs.evolve(contract.limits, **self.limits)
        if limits.stall_stop <= limits.stall_notice:
            raise UsageError(
                f"stall_stop ({limits.stall_stop}) must be above stall_notice "
                f"({limits.stall_notice}); the contract sets one and config.toml the other"
            )
        return attrs.evolve(contract, limits=limits, examiner=contract.examiner or self.examiner)


def with_defaults(
    config: UserConfig, given: GivenContract | None, options: ContractOptions, models: ModelOptions
) -> tuple[GivenContract | None, ModelOptions]:
    """Fill what a new run's contract and options leave out from the user's `config.toml`."""
    if given is None:
        if config.limits:
            raise UsageError(NO_PROVE)
        return None, config.for_contract(Contract(), {}).fill_models(models)
    contract = given.contract
    if contract.examiner and not (options.examiner or options.contract):
        _require_a_chosen_provider(contract.examiner, config.fill_models(models), config.examiner)
    config = config.for_contract(contract, {**given.file_limits, **options.given_limits})
    return attrs.evolve(given, contract=config.fill_contract(contract)), config.fill_models(models)


def _require_a_chosen_provider(examiner: str, models: ModelOptions, usual: str | None) -> None:
    """Refuse an examiner by which `gungnir.toml`, which arrives with a clone, picks a provider."""
    chosen = [models.model or "", *models.then, *([usual] if usual else [])]
    if models.server_of(examiner) not in map(models.server_of, chosen):
        raise UsageError(
            f"{PROJECT_FILE} names the examiner {examiner}, at a provider that you have not "
            f"chosen. To allow that, give --examiner {examiner}"
        )


def _text(table: Table, key: str) -> str | None:
    text = table.get(key, str)
    return text and text.strip()


def _can_use_views(contract: Contract) -> bool:
    return bool(contract.verdict_names) and not contract.in_place
