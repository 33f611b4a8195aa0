"""Which values are secrets, and what is left of a text that held one. All are made up."""

import pytest
from support.proving import put

from gungnir_loop.masking import Secrets

MADE_UP = "zq81-Made-Up-77"


def learnt(root):
    return {mask.value for mask in Secrets.known(root, {"HOME": str(root / "home")}).masks}


@pytest.mark.parametrize(
    "name", ["DB_PASS", "MYSQL_PWD", "GH_PAT", "PGPASSWORD", "api_key", "SECRET_KEY_BASE"]
)
def test_a_variable_named_like_a_secret_is_masked(name):
    assert Secrets([(name, MADE_UP)]).masked(f"x{MADE_UP}y") == f"x[secret:{name}]y"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, MADE_UP) for name in ("PWD", "OLDPWD", "PATH", "BYPASS", "KEYBOARD", "AUTHOR")),
        *((name, MADE_UP) for name in ("SSH_AUTH_SOCK", "KEY_FILE", "GIT_CONFIG_KEY_0")),
        *(("MAX_TOKENS", value) for value in ("4096", "128000", "true", "")),
        *(("TOKEN", value) for value in ("test", "1", "changeme", "token")),
        *(("TOKEN", value) for value in ("${NPM_TOKEN:-}", "${env.TOKEN}", "$(gh auth token)")),
        ("AUTH_USER_MODEL", "accounts.User"),
        ("TOKEN_TTL", "86400000"),
        ("DB", "postgres://app:password@db"),
        ("REMOTE", "ssh://git@example.invalid:22/a"),
    ],
)
def test_other_variables_are_not(name, value):
    assert Secrets([(name, value)]).masks == []


@pytest.mark.parametrize(
    "value",
    [
        "postgres://app:{}@db/app",
        "redis://:{}@db",
        "jdbc:mysql://db/app?user=a&password={}&ssl=1",
        "Server=db;Pwd={};",
        "AUTHORIZATION: basic {}",
    ],
)
def test_a_password_within_a_value_is_masked_and_the_rest_stays(value):
    secrets = Secrets([("DB", value.format(MADE_UP))])
    assert secrets.masked(value.format(MADE_UP)) == value.format("[secret:DB]")


def test_a_password_that_is_a_plain_word_is_masked_only_where_it_is_the_password():
    secrets = Secrets([("DB_PASS", "postgres"), ("DB", "postgres://app:postgres@db")])
    text = "import postgres; {'DB_PASS': 'postgres'} DB_PASS=postgres postgres://app:postgres@db"
    assert secrets.masked(text) == (
        "import postgres; {'DB_PASS': '[secret:DB_PASS]'} DB_PASS=[secret:DB_PASS] "
        "postgres://app:[secret:DB]@db"
    )


@pytest.mark.parametrize(
    "line",
    ["A_KEY={}", "export A_KEY = '{}'", 'A_KEY="{}" # mine', "A_KEY={} # mine", "# A_KEY={}"],
)
@pytest.mark.parametrize("file", [".env", "apps/web/.env.local", "a/b/c/.devcontainer/.env"])
def test_env_files_are_read_as_people_save_them(tmp_path, file, line):
    put(tmp_path, {file: f"\ufeffEMPTY=\r\n{line.format(MADE_UP)}\r\nB=é\r\n"})
    put(tmp_path, {".env.example": "B_KEY=Your-Key-Here-1"})
    assert learnt(tmp_path) == {MADE_UP}


SETTINGS = {
    "home/.npmrc": "always-auth=true\nauth-type=web\n//registry.example.invalid/:_authToken={}",
    "home/.yarnrc.yml": 'npmScopes:\n  a:\n    npmAuthToken: "{}"',
    "web/.yarnrc.yml": "npmAuthIdent: me:{}",
    "home/.bunfig.toml": '[install.scopes]\nmine = {{ token = "{}" }}',
    "home/.pypirc": "[pypi]\nusername = __token__\npassword = {}",
    "home/.config/pip/pip.conf": "[global]\nindex-url = https://me:{}@example.invalid/simple",
    "home/.cargo/credentials.toml": '[registry]\ntoken = "{}"',
    "home/.cache/huggingface/token": "{}",
    "home/.m2/settings.xml": "<server><id>central-portal</id><password>{}</password></server>",
    "home/.gradle/gradle.properties": "sonar.org=Our-Company-1\nsigning.password={}",
    "home/.gem/credentials": "---\n:rubygems_api_key: {}",
    "home/.bundle/config": 'BUNDLE_BUILD__PG: "--with-pg"\nBUNDLE_GEMS__EXAMPLE__COM: "me:{}"',
    "home/.composer/auth.json": '{{"github-oauth": {{"github.com": "{}"}}}}',
    "home/.nuget/NuGet/NuGet.Config": '<add key="ClearTextPassword" value="{}" />',
    "home/.pgpass": "# host:port:database:user:password\ndb:5432:*:me:{}",
    "home/.my.cnf": "[client]\npassword='{}'",
    "home/.netrc": "machine example.invalid login me password {}",
    "home/.bashrc": 'export A_TOKEN="$(pass show a)"\nkey=some-Value-1\nexport B_TOKEN={}; ls',
    "home/.config/fish/config.fish": "set -gx A_TOKEN '{}'",
    "home/.gitconfig": '[url "https://me:{}@example.invalid/"]\ninsteadOf = work:',
    "a/b/.git/config": '[http]\nextraheader = "AUTHORIZATION: basic {}"',
}


@pytest.mark.parametrize("file", SETTINGS)
def test_a_settings_file_gives_its_secret_and_nothing_else(tmp_path, file):
    text = f"\ufeff{SETTINGS[file].format(MADE_UP)}\n".replace("\n", "\r\n")
    put(tmp_path, {file: text, "a/b/.git/HEAD": "ref: refs/heads/main"})
    assert learnt(tmp_path) == {MADE_UP}


def test_included_files_are_read_and_installed_packages_are_not(tmp_path):
    put(tmp_path, {"home/.zshrc": '[ -f ~/.more ] && source "$HOME/.more"'})
    put(tmp_path, {"home/.more": f"A_KEY={MADE_UP}", "env/pyvenv.cfg": ""})
    put(tmp_path, dict.fromkeys(["node_modules/a/.env", "env/lib/.env"], "A_KEY=Their-Fixture-1"))
    assert learnt(tmp_path) == {MADE_UP}


def test_a_token_in_place_of_a_user_is_masked_and_a_long_user_name_is_not():
    token, name = "ghp_MadeUp0123456789abcdef", "a-long-name-of-an-organisation"
    for credential in (token, f"{token}:", f"{token}:x-oauth-basic"):
        masks = Secrets([("URL", f"https://{credential}@example.invalid/a")]).masks
        assert [mask.value for mask in masks] == [token]
    assert not Secrets([("URL", f"https://{name}@example.invalid/a")]).masks


def test_output_loses_a_secret_that_is_cut_short_and_any_urls_password():
    secrets = Secrets([("A_KEY", MADE_UP)])
    text = f"'{MADE_UP[:8]}...{MADE_UP[-7:]}' ... amqp://me:other@mq http://host:80/a@b"
    assert secrets.masked_output(text) == (
        "'[secret:A_KEY]...[secret:A_KEY]' ... amqp://me:[secret]@mq http://host:80/a@b"
    )


def test_a_number_is_not_masked_within_a_longer_one():
    secrets = Secrets([("DB_PASS", "12345678")])
    assert secrets.masked("'12345678' 0123456789") == "'[secret:DB_PASS]' 0123456789"


def test_data_loses_cut_secrets_and_any_urls_password_but_an_answer_keeps_its_example():
    url = "amqp://me:other@mq"
    data = {"labels": [f"curl {MADE_UP[:9]}…"], f"test_a[{url}]": 1, "answer": f"{url} {MADE_UP}"}
    assert Secrets([("A_KEY", MADE_UP)]).masked_data(data) == {
        "labels": ["curl [secret:A_KEY]…"],
        "test_a[amqp://me:[secret]@mq]": 1,
        "answer": f"{url} [secret:A_KEY]",
    }
