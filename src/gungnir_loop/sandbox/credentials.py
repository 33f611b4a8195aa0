"""The usual stores of credentials outside the workspace, which commands may not read.

Package registries' settings are not among them, since builds need those.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

_IN_HOME = (
    *(".ssh", ".gnupg", ".password-store", ".local/share/keyrings"),
    *(".aws", ".azure", ".oci", ".kube", ".docker/config.json", ".vault-token", ".fly"),
    *(".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".s3cfg", ".boto"),
    *(".git-credentials", ".git-credential-cache", ".cache/git/credential", ".netrc"),
    *(".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json"),
    *(".gemini/.env", ".local/share/opencode/auth.json", ".aider.conf.yml", ".dsh"),
)
_IN_CONFIG = (
    *("gh", "glab-cli", "hub", "git/credentials", "github-copilot", "op", "sops/age"),
    *("gcloud", "doctl", "hcloud", "rclone", "containers/auth.json"),
)
_IN_RUNTIME = ("gnupg", "keyring", "gcr", "ssh-agent.socket", "openssh_agent")
AGENT = "SSH_AUTH_SOCK"
_NAMED_BY = (
    *(AGENT, "GNUPGHOME", "GH_CONFIG_DIR", "KUBECONFIG", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG"),
    *("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"),
)
_IN_OUR_HOME = (
    *(".credentials.yaml", ".env", "sessions"),
    *("gungnir/secrets", "gungnir/snapshots", "gungnir/views"),
)
_OPEN_IN_OUR_HOME = ("skills", "attachments")


def closed_stores(
    root: Path, home: Path, env: Mapping[str, str], readable: Sequence[Path]
) -> list[Path]:
    """Those that exist and that the user has not opened. None lies within another."""
    needed = [root, Path(sys.prefix).resolve(), Path(__file__).resolve()]
    closed: list[Path] = []
    for store in sorted({Path(os.path.realpath(each)) for each in _stores(home, env)}):
        is_left = any(store.is_relative_to(outer) for outer in (root, *readable, *closed))
        holds_work = any(each.is_relative_to(store) for each in needed)
        if os.path.exists(store) and not is_left and not holds_work:  # noqa: PTH110
            closed.append(store)
    return closed


def open_within(home: Path, readable: Sequence[Path]) -> list[Path]:
    """What stays readable though a closed store may hold it."""
    return [*(home / name for name in _OPEN_IN_OUR_HOME), *readable]


def _stores(home: Path, env: Mapping[str, str]) -> Iterator[Path]:
    users = Path(env.get("HOME") or Path.home())
    config = Path(env.get("XDG_CONFIG_HOME") or users / ".config")
    runtime = Path(env.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    for folder, names in (users, _IN_HOME), (config, _IN_CONFIG), (runtime, _IN_RUNTIME):
        yield from (folder / name for name in names)
    named = (Path(each) for name in _NAMED_BY for each in env.get(name, "").split(os.pathsep))
    yield from (path for path in named if path.is_absolute())
    yield from (home, *(home / name for name in _IN_OUR_HOME))  # the parts, if it holds the work
