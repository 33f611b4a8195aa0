"""Real tools, confined. What the user has downloaded serves them once its source is gone."""

import functools
import hashlib
import http.server
import json
import shutil
import sys
import threading
import zipfile
from pathlib import Path

import pytest
from support.proving import put
from support.sandbox import has_bubblewrap, use_landlock


def needs(program):
    return pytest.mark.skipif(shutil.which(program) is None, reason=f"needs {program}")


def assert_works_and_leaves_the_users_files(user, command, printed):
    before = user.files_at_home()
    ran = user.confined(command)
    assert (ran.exit_code, printed in ran.output) == (0, True), ran.output
    assert user.files_at_home() == before
    return ran.output


def test_uv_makes_its_environment(user):
    uv = shutil.which("uv", path=Path(sys.executable).parent) or pytest.skip("needs uv")
    put(user.workspace, {"pyproject.toml": '[project]\nname = "a"\nversion = "1"\n'})
    command = f"'{uv}' run --offline --python '{sys.executable}' python -c 'print(6 * 7)'"
    assert_works_and_leaves_the_users_files(user, command, "42")


@needs("npm")
def test_npm_installs_a_package(user):
    put(user.workspace, {"package.json": "{}", "a/package.json": '{"name":"a","version":"1.0.0"}'})
    command = "tar czf a.tgz a && npm install --offline --no-audit ./a.tgz"
    assert_works_and_leaves_the_users_files(user, command, "added 1 package")


@pytest.mark.tier("all")
@pytest.mark.parametrize("tool", ["pnpm", "yarn", "bun"])
def test_a_package_is_added_to_those_that_the_user_installed(user, tool):
    if shutil.which(tool) is None:
        pytest.skip(f"needs {tool}")
    assert_adds_a_package(user, tool)


@needs("yarn")
def test_yarn_adds_a_package_under_landlock(user, monkeypatch):
    use_landlock(monkeypatch)
    assert_adds_a_package(user, "yarn")


def assert_adds_a_package(user, tool):
    # For root, Yarn 1 would use the machine's cache, which keeps an earlier run's archives.
    user.env["YARN_CACHE_FOLDER"] = str(user.home / ".cache" / "yarn")
    put(user.workspace, {"package.json": "{}"})
    for name in "ab":
        manifest = json.dumps({"name": name, "version": "1.0.0"})
        put(user.folder, {"package/package.json": manifest, "package/index.js": "exports.n = 21"})
        user.unconfined(f"tar czf workspace/{name}.tgz package", cwd=user.folder)
    user.unconfined(f"{tool} add a@file:./a.tgz")
    node = "yarn node" if tool == "yarn" else "node"
    assert_works_and_leaves_the_users_files(user, f"{node} -p 'require(\"a\").n'", "21")
    command = f'{tool} add b@file:./b.tgz && {node} -p \'require("a").n + require("b").n\''
    assert_works_and_leaves_the_users_files(user, command, "42")


@needs("go")
def test_go_builds_with_a_module_that_the_user_downloaded(user):
    module, versions = "module example.test/six\n", user.folder / "proxy/example.test/six/@v"
    put(versions, {"v1.0.0.mod": module, "v1.0.0.info": '{"Version": "v1.0.0"}'})
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.test/six@v1.0.0/go.mod", module)
        archive.writestr("example.test/six@v1.0.0/six.go", "package six\nconst Six = 6\n")
    source = 'package main\nimport "example.test/six"\nfunc main() { println(six.Six * 7) }\n'
    put(user.workspace, {"go.mod": "module a\ngo 1.18\n", "a.go": source})
    proxy = (user.folder / "proxy").as_uri()
    user.unconfined(f"GOPROXY={proxy} GOSUMDB=off go get example.test/six@v1.0.0")
    user.unconfined("go env -w GOPROXY=off")
    assert_works_and_leaves_the_users_files(user, "go run .", "42")


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@needs("cargo")
def test_cargo_builds_with_a_crate_and_the_settings_that_the_user_has(user):
    def manifest(name):
        return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'

    registry = user.folder / "registry"
    crate = {"Cargo.toml": manifest("six"), "src/lib.rs": "pub const SIX: u8 = 6;"}
    put(registry / "six-1.0.0", crate)
    user.unconfined("tar czf six.crate six-1.0.0", cwd=registry)
    digest = hashlib.sha256((registry / "six.crate").read_bytes()).hexdigest()
    entry = {"name": "six", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    main = 'fn main() { println!("{}", six::SIX * 7) }'
    needing = f'{manifest("a")}[dependencies]\nsix = "1"\n'
    put(user.workspace, {"Cargo.toml": needing, "src/main.rs": main})
    handler = functools.partial(Quiet, directory=registry)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        index = {"config.json": {"dl": url + "{crate}.crate"}, "3/s/six": entry}
        put(registry, {name: json.dumps(content) for name, content in index.items()})
        mirror = f'source.crates-io.replace-with = "ours"\nsource.ours.registry = "sparse+{url}"\n'
        put(user.home, {".cargo/config.toml": mirror})
        user.unconfined("cargo build")
        server.shutdown()
    output = assert_works_and_leaves_the_users_files(user, "cargo run", "42")
    assert "Compiling" not in output or not has_bubblewrap()
    afresh = 'cargo clean && cargo run && touch "${CARGO_HOME-$HOME/.cargo}/registry/private"'
    assert_works_and_leaves_the_users_files(user, afresh, "42")
