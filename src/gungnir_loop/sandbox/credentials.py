"""The usual stores of credentials outside the workspace, which commands may not read.

Package registries' settings and shell start-up files are not among them, since builds need those.
The secrets in them are masked instead: see `workspace/secret_files.py`.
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
    *(".pgpass", ".my.cnf", ".mylogin.cnf", ".pypirc", ".authinfo", ".authinfo.gpg", ".kaggle"),
    *(".databrickscfg", ".snowsql/config", ".local/share/kwalletd", "Library/Keychains"),
    *(".mozilla/firefox", ".thunderbird", "Library/Application Support/Firefox"),
    "Library/Application Support/Google/Chrome",
    # Histories hold whatever was typed, so no rule could pick out the secrets in them.
    *(".history", ".histfile", ".zhistory", ".bash_sessions", ".zsh_sessions", ".dbshell"),
    *(".local/share/fish/fish_history", ".local/share/atuin", ".mongodb/mongosh", ".viminfo"),
    *(".claude/history.jsonl", ".codex/history.jsonl"),
)
_IN_CONFIG = (
    *("gh", "glab-cli", "hub", "git/credentials", "github-copilot", "op", "sops/age"),
    *("gcloud", "doctl", "hcloud", "rclone", "containers/auth.json"),
    *("google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "Bitwarden CLI"),
    *("nushell/history.txt", "zsh/.zsh_history"),
)
_IN_RUNTIME = ("gnupg", "keyring", "gcr", "ssh-agent.socket", "openssh_agent")
AGENT = "SSH_AUTH_SOCK"
_NAMED_BY = (
    *(AGENT, "GNUPGHOME", "GH_CONFIG_DIR", "KUBECONFIG", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG"),
    *("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "HISTFILE", "PGPASSFILE"),
)
_IN_OUR_HOME = (
    *(".credentials.yaml", ".env", "sessions"),
    *("gungnir/secrets", "gungnir/snapshots", "gungnir/views"),
)
_OPEN_IN_OUR_HOME = ("skills", "attachments")


def closed_stores(
    root: Path, home: Path, env: Mapping[str, str], readable: Sequence[Path]
) -> list[Path]:
    """Return the stores that exist and that the user has not opened. None lies within another."""
    needed = [root, Path(sys.prefix).resolve(), Path(__file__).resolve()]
    closed: list[Path] = []
    for store in sorted({Path(os.path.realpath(each)) for each in _stores(home, env)}):
        is_left = any(store.is_relative_to(outer) for outer in (root, *readable, *closed))
        holds_work = any(each.is_relative_to(store) for each in needed)
        is_device = store == Path(os.devnull)  # As with `HISTFILE=/dev/null`.
        if os.path.exists(store) and not (is_left or holds_work or is_device):  # noqa: PTH110
            closed.append(store)
    return closed


def open_within(home: Path, readable: Sequence[Path]) -> list[Path]:
    """Return the paths that stay readable even if a closed store holds them."""
    return [*(home / name for name in _OPEN_IN_OUR_HOME), *readable]


def _stores(home: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the paths where credentials may be kept, whether or not they exist."""
    users = Path(env.get("HOME") or Path.home())
    config = Path(env.get("XDG_CONFIG_HOME") or users / ".config")
    runtime = Path(env.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    for folder, names in (users, _IN_HOME), (config, _IN_CONFIG), (runtime, _IN_RUNTIME):
        yield from (folder / name for name in names)
    yield from users.glob(".*_history")  # Of bash, zsh, psql, mysql, Python, Node and others.
    named = (Path(each) for name in _NAMED_BY for each in env.get(name, "").split(os.pathsep))
    yield from (path for path in named if path.is_absolute())
    yield from (home, *(home / name for name in _IN_OUR_HOME))  # the parts, if it holds the work
