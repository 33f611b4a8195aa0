"""The ledger's file holds no secret, and yet gives back what was recorded."""

import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gungnir_loop.ledger.store import Event, Ledger

ENV = {"GH_PAT": 'Made"Up\\é-4410', "PGPASSWORD": "postgres", "EDITOR": "Plain-Editor-1"}
SECRETS = ('Made"Up\\é-4410', "From-Dot-Env-9", "Typed-Out-55", "In-A-Url-7")
PIECES = (
    *(SECRETS[0], SECRETS[1], " DB_PASS=Typed-Out-55 ", " postgres://u:In-A-Url-7@db "),
    *(
        " x://u:a-From-Dot-Env-9-b@c ",
        "PGPASSWORD=postgres",
        "[secret:GH_PAT]",
        "\n",
        "\ud800",
        "\\",
    ),
)


def record(folder, *events):
    (folder / "app").mkdir(exist_ok=True)
    (folder / "app/.env").write_bytes(b"\xef\xbb\xbfAPI_KEY='From-Dot-Env-9'\r\n")
    for data in events:  # each by another process, as it were
        with Ledger(folder, ENV) as ledger:
            row = ledger.without_secrets(Event("noted", data), str(folder))
            ledger.append("run", len([*ledger.read("run")]), row)
    return b"".join(file.read_bytes() for file in (folder / "gungnir").glob("ledger*"))


def read(folder):
    with Ledger(folder, {}) as ledger:
        return [{**event.data, "workspace": ""} for event in ledger.read("run")]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), min_size=1, max_size=3))
def test_any_text_comes_back_whole_and_no_secret_is_in_the_file(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("home")
    events = [{"task": text, "tests": {f"test[{text}]": [text, 1, None]}} for text in texts]
    stored = record(folder, *events)
    assert not any(each.encode()[-6:] in stored for each in SECRETS)
    assert read(folder) == [{**each, "workspace": ""} for each in events]


def test_a_secret_that_was_typed_once_is_known_later_and_can_be_forgotten(tmp_path):
    stored = record(tmp_path, {"task": "DB_PASS=Typed-Out-55"}, {"id": "test[Typed-Out-55]"})
    assert b"Typed-Out" not in stored
    vault = tmp_path / "gungnir/secrets"
    assert stat.S_IMODE(vault.stat().st_mode) == 0o600
    vault.unlink()
    assert read(tmp_path)[1]["id"].startswith("test[[secret#")


@pytest.mark.parametrize(
    "typed",
    [
        'DB_PASS="a Typed-Out-55" pytest',
        "docker run --env=API_TOKEN=Typed-Out-55 image",
        "export API_TOKEN=Typed-Out-55; pytest",
        "pytest --db postgres://u:Typed-Out-55@localhost/db",
        "GUNGNIR_API_KEY_LLM_EXAMPLE_HOST=Typed-Out-55 pytest",
    ],
)
def test_a_secret_is_found_however_a_command_spells_it_out(tmp_path, typed):
    later = {"id": "test[a Typed-Out-55]"}
    assert b"Typed-Out" not in record(tmp_path, {"task": typed}, later)
    assert read(tmp_path) == [{"task": typed, "workspace": ""}, later | {"workspace": ""}]


def test_plain_words_and_other_variables_stay_where_they_are(tmp_path):
    text = "use postgres and Plain-Editor-1, with key=itemgetter, at https://example.org/a@b"
    assert text.encode() in record(tmp_path, {"task": text})
    assert not (tmp_path / "gungnir/secrets").exists()
