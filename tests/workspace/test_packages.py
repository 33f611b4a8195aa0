"""The install command that follows a change of manifests, and the paths that it accounts for."""

import pytest
from support.proving import put

from gungnir_loop.workspace.packages import install_command, installed_from, manifests_among


@pytest.mark.parametrize(
    ("changed", "present", "command"),
    [
        (["src/a.js", "docs/package.json.md"], [], None),
        (["package.json", "package-lock.json"], [], "npm install"),
        (["a/package.json", "b/package.json"], ["pnpm-lock.yaml"], "pnpm install"),
        (["my web/package.json"], ["my web/yarn.lock"], "(cd './my web' && yarn install)"),
        (["pyproject.toml"], ["uv.lock"], "uv sync"),
        (["pyproject.toml"], [".venv/bin/pip"], ".venv/bin/pip install -e ."),
        (
            ["requirements/dev.txt"],
            [".venv/pyvenv.cfg"],
            "VIRTUAL_ENV=.venv uv pip install -r requirements/dev.txt",
        ),
        (["go.mod", "go.sum", "Cargo.toml"], [], "go mod download && cargo fetch"),
    ],
)
def test_the_command_is_that_of_the_projects_own_tool(tmp_path, changed, present, command):
    put(tmp_path, dict.fromkeys(changed + present, ""))
    assert install_command(tmp_path, manifests_among(changed)) == command


def test_a_manifest_accounts_only_for_the_packages_of_its_own_ecosystem():
    paths = ["web/node_modules/a/i.js", ".pnp.cjs", ".venv/lib/six.py", "dist/a.js", ".env"]
    assert installed_from(["package.json"], paths) == paths[:2]
    assert installed_from(["requirements.txt"], paths) == [".venv/lib/six.py"]
