"""The variables that a check gets, and the one that lifts the sandbox."""

import re
from collections.abc import Mapping, Sequence

UNCONFINED, READ_ONLY = "danger-full-access", "read-only"
"""The host's names for its other two sandbox modes."""
_HIDDEN = re.compile("KEY|PASSWORD|SECRET|TOKEN|^DSH_", re.IGNORECASE)  # as in the host
_GIT_SETTING_NAME = re.compile(r"GIT_CONFIG_KEY_\d+")  # without it every git command fails
_PLAIN_OUTPUT = {"NO_COLOR": "1", "TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat"}


def with_sandbox_mode(env: Mapping[str, str], no_sandbox: bool) -> dict[str, str]:
    """Copy an environment. With `no_sandbox`, it lifts the host's sandbox and ours."""
    return {**env, "DSH_PERMISSION_MODE": UNCONFINED} if no_sandbox else dict(env)


def is_hidden(variable: str) -> bool:
    return _HIDDEN.search(variable) is not None and not _GIT_SETTING_NAME.fullmatch(variable)


def added_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return what a check gets besides. Without `CI`, some runners watch and never end."""
    return {**_PLAIN_OUTPUT, "CI": env.get("CI", "true"), **git_setting_names(env)}


def git_setting_names(env: Mapping[str, str]) -> dict[str, str]:
    """Give back git's setting names, which the host takes for secrets, unless they hold one."""
    return {
        name: "gungnir.withheld" if re.search("://[^/]*@", value) else value
        for name, value in env.items()
        if _GIT_SETTING_NAME.fullmatch(name)
    }


def variables_for_checks(env: Mapping[str, str], passed: Sequence[str] = ()) -> dict[str, str]:
    shown = {name: value for name, value in env.items() if not is_hidden(name)}
    return shown | added_variables(env) | {name: env[name] for name in passed if name in env}
