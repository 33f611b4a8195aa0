"""A run's model and server, which the ledger keeps so that a follow-up need not name them.

They are in a stream of their own, since the host is the only writer of the run's while it works.
"""

import hashlib
import time
from collections.abc import Mapping
from pathlib import Path

import attrs

from gungnir_loop.commands.run.connection import (
    Connection,
    ModelOptions,
    names_its_server,
    provider_of,
)
from gungnir_loop.errors import UsageError
from gungnir_loop.host.providers import PROVIDERS
from gungnir_loop.ledger.store import Event, Ledger
from gungnir_loop.stored import from_stored, stored, to_stored

_EVENT = "gungnir/model-chosen"


@stored("model base_url reasoning context max_output price patches addresses")
@attrs.frozen(kw_only=True)
class RememberedModel:
    model: str | None = None
    base_url: str | None = None
    reasoning: str | None = None
    context: int | None = None
    max_output: int | None = None
    price: tuple[float, ...] | None = None
    patches: Mapping[str, str] = attrs.field(factory=dict)
    """The digest of each, by its path."""
    addresses: Mapping[str, str | None] = attrs.field(factory=dict)
    """By native provider, the address that a variable such as `ANTHROPIC_BASE_URL` gave it."""

    def updated(self, connection: Connection, examiner: str | None) -> "RememberedModel":
        """Return what is to be remembered once the run has gone on with this connection."""
        names = () if connection.base_url else (connection.model, *connection.then, examiner)
        named = filter(None, map(provider_of, filter(None, names)))
        providers = [*map(PROVIDERS.__getitem__, self.addresses), *named]
        return RememberedModel(
            model=connection.model,
            base_url=connection.base_url,
            reasoning=connection.reasoning,
            context=connection.context,
            max_output=connection.max_output,
            price=connection.price,
            patches={str(patch.absolute()): _digest(patch) for patch in connection.patches},
            addresses={provider.id: provider.address(connection.env) for provider in providers},
        )

    def fill(self, given: ModelOptions, usual_url: str | None) -> ModelOptions:
        """Return the options, with the run's own value for each one that was left out.

        A model that names its provider leaves the run's server, unless that is `usual_url`, the
        one in `config.toml`. Sizes, prices and patches do not follow to another server.
        """
        model, base_url = given.model or self.model, given.base_url or None
        is_another = model != self.model
        if given.base_url is None:
            leaves = is_another and names_its_server(model or "") and self.base_url != usual_url
            base_url = None if leaves else self.base_url
        if is_another and model and base_url is None and self.base_url is None:
            model = ModelOptions(model=self.model).full_name(model)
        given = attrs.evolve(
            given, model=model, base_url=base_url, reasoning=given.reasoning or self.reasoning
        )
        if base_url != self.base_url or (is_another and base_url is None):
            return given
        return attrs.evolve(
            given,
            context=given.context or self.context,
            max_output=given.max_output or self.max_output,
            price=given.price or self.price,
            patches=given.patches or self._unchanged_patches(),
        )

    def _unchanged_patches(self) -> tuple[Path, ...]:
        """Return the run's patches, or refuse if one has changed.

        A patch runs outside the sandbox, and the model's work may have edited it since.
        """
        for name, digest in self.patches.items():
            if not Path(name).is_file() or _digest(Path(name)) != digest:
                raise UsageError(
                    f"this run had the patch {name}, which has changed or gone. "
                    "Give its patches again with --patch"
                )
        return tuple(map(Path, self.patches))

    def require_same_addresses(self, env: Mapping[str, str]) -> None:
        """Refuse to go on where a variable now sends the history, and the key, somewhere else."""
        for name, address in self.addresses.items():
            provider = PROVIDERS[name]
            if provider.address(env) != address:
                variable = provider.address_variable(env) or provider.addresses[0]
                earlier = f"{variable}={address}" if address else f"no {variable}"
                raise UsageError(
                    f"this run had {earlier}. Make that so again; or, to move the run to the "
                    "address that holds now, name its model with --model"
                )


def recall(ledger: Ledger, run: str) -> RememberedModel:
    """Return the run's latest choice. One that made none, or is from before, gets the defaults."""
    events = list(ledger.read(_stream_of(run)))
    return from_stored(events[-1].data, RememberedModel) if events else RememberedModel()


def remember(ledger: Ledger, run: str, choice: RememberedModel, workspace: Path) -> None:
    """Record the choice, unless it is the run's latest already."""
    if choice != recall(ledger, run):
        stream, event = _stream_of(run), Event(_EVENT, to_stored(choice), time.time())
        position = len(list(ledger.read(stream)))
        ledger.append(stream, position, ledger.without_secrets(event, str(workspace)))


def _stream_of(run: str) -> str:
    return f"model:{run}"


def _digest(patch: Path) -> str:
    return hashlib.sha256(patch.read_bytes()).hexdigest()
