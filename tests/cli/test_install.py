import json

import pytest
from support.proving import put
from support.tiers import sampled

from gungnir_loop.errors import UsageError
from gungnir_loop.host import profiles
from gungnir_loop.host.locations import host_command

OWN_LAYER = "\ufeff# mine, café\r\n- {id: tool-web, disabled: true}\r\n".encode()


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("template", sampled(profiles.TEMPLATES, "web"))
@pytest.mark.whole_host
def test_each_template_gets_our_driver_with_no_node_on_the_path(host, template):
    host.env["PATH"] = str(host.workspace)
    host.env["DSH_HOME"] = str(host.root / "my home é")
    assert host.gungnir("install", "--from", template).returncode == 0
    examined = host.gungnir("doctor")
    assert examined.returncode == 0, examined.stdout
    assert "the profile gungnir-loop gets the Gungnir driver" in examined.stdout
    assert host.model.requests == []


def test_doctor_sees_the_stock_driver_when_the_users_layer_brings_it_back(host):
    undo = "- {id: gungnir-loop, disabled: true}\n- {id: agent-loop, disabled: false}\n"
    put(profiles.install(host.home), {"cordis.patch.yml": undo})
    examined = host.gungnir("doctor")
    assert (examined.returncode, "gets the stock driver" in examined.stdout) == (1, True)

    put(host.root, {"contract.toml": ""})
    host.env["GUNGNIR_CONTRACT"] = str(host.root / "contract.toml")
    unenforced = host.run([*host_command(), "--profile", "gungnir-loop", "do it"])
    assert (unenforced.returncode, host.model.requests) == (1, [])
    assert "a patch disables the row" in unenforced.stderr


def test_doctor_names_a_missing_interpreter_and_a_missing_profile(host):
    put(profiles.install(host.home), {"gungnir.json": json.dumps({"python": "/no/such/python"})})
    assert "/no/such/python cannot be started" in host.gungnir("doctor").stdout
    assert "there is no profile other" in host.gungnir("doctor", "--profile", "other").stdout


def test_installing_again_changes_nothing_and_keeps_template_and_user_layer(host):
    folder = profiles.install(host.home, template="acp")
    (folder / "cordis.patch.yml").write_bytes(OWN_LAYER)
    before = contents(host.home)
    assert host.gungnir("install").returncode == 0
    assert contents(host.home) == before


def test_uninstall_removes_a_profile_of_ours_and_keeps_one_that_holds_the_users_patches(host):
    folder = profiles.install(host.home)
    assert host.gungnir("uninstall").returncode == 0
    assert not folder.exists()
    assert host.gungnir("uninstall").returncode == 2

    (profiles.install(host.home) / "cordis.patch.yml").write_bytes(OWN_LAYER)
    assert "stays, on the stock driver" in host.gungnir("uninstall").stdout
    assert (folder / "cordis.patch.yml").read_bytes() == OWN_LAYER
    assert "gungnir-loop" not in json.loads((folder / "package.json").read_text())["dependencies"]


def test_a_profile_that_the_user_made_comes_back_as_it_was(host):
    bundles = ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-sdk-app", "theirs"]
    manifest = {"dependencies": {"theirs": "1"}, "dsh": {"profile": {"bundles": bundles}}}
    folder = profiles.profile_folder(host.home, "mine")
    put(folder, {"package.json": json.dumps(manifest)})
    profiles.install(host.home, "mine")
    assert profiles.template_of(host.home, "mine") == "sdk"
    assert profiles.uninstall(host.home, "mine") is False
    assert json.loads((folder / "package.json").read_text()) == manifest


@pytest.mark.parametrize("name", ["headless", "WEB", "sdk-minimal", "../up", ""])
@pytest.mark.whole_host
def test_a_shipped_profile_or_a_bad_name_is_refused(host, name):
    for change in (profiles.install, profiles.uninstall):
        with pytest.raises(UsageError):
            change(host.home, name)
    assert not host.home.exists()
