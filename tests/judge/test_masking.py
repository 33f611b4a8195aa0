"""Which values are secrets, and what is left of a text that held one. All are made up."""

import pytest
from support.proving import put

from gungnir_loop.masking import Secrets

MADE_UP = "zq81-Made-Up-77"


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
@pytest.mark.parametrize("file", [".env", "apps/web/.env.local"])
def test_env_files_are_read_as_people_save_them(tmp_path, file, line):
    put(tmp_path, {file: f"\ufeffEMPTY=\r\n{line.format(MADE_UP)}\r\nB=é\r\n"})
    put(tmp_path, {".env.example": "B_KEY=Your-Key-Here-1"})
    assert [mask.value for mask in Secrets.known(tmp_path, {}).masks] == [MADE_UP]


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
