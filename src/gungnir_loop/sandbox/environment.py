"""The variables that a check gets."""

import re
from collections.abc import Mapping, Sequence

_HIDDEN = re.compile("KEY|PASSWORD|SECRET|TOKEN|^DSH_", re.IGNORECASE)  # as in the host
_GIT_SETTING_NAME = re.compile(r"GIT_CONFIG_KEY_\d+")  # without it every git command fails
_PLAIN_OUTPUT = {"NO_COLOR": "1", "TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat"}


def is_hidden(variable: str) -> bool:
    return _HIDDEN.search(variable) is not None and not _GIT_SETTING_NAME.fullmatch(variable)


def added_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Without `CI`, some runners watch for changes and never end."""
    return {**_PLAIN_OUTPUT, "CI": env.get("CI", "true"), **git_setting_names(env)}


def git_setting_names(env: Mapping[str, str]) -> dict[str, str]:
    """The host takes these for secrets. One that holds a URL's credentials is one."""
    return {
        name: "gungnir.withheld" if re.search("://[^/]*@", value) else value
        for name, value in env.items()
        if _GIT_SETTING_NAME.fullmatch(name)
    }


def variables_for_checks(env: Mapping[str, str], passed: Sequence[str] = ()) -> dict[str, str]:
    shown = {name: value for name, value in env.items() if not is_hidden(name)}
    return shown | added_variables(env) | {name: env[name] for name in passed if name in env}
