"""Errors that reach the user, split by whose fault they are."""


class GungnirError(Exception):
    """Something around the run is broken. The message names the cause and the cure."""

    exit_code = 1


class UsageError(GungnirError):
    """The user's arguments or files are wrong. Nothing was run."""

    exit_code = 2


class PluginError(GungnirError):
    """A plugin cannot be loaded or breaks its contract. The message names it."""

    @classmethod
    def of(cls, culprit: object, error: Exception) -> "PluginError":
        """Return the error for a strategy or a check kind that raised, named by its class."""
        return cls(f"{type(culprit).__module__}.{type(culprit).__qualname__} failed: {error!r}")


NO_PROVE = (
    "checks or limits were asked for, but the Prove layer that enforces them is not loaded; "
    "take `prove` out of GUNGNIR_DISABLE"
)
