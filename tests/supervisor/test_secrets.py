"""What a model is told of made-up secrets, in the real host."""

import json

from gungnir_loop.testing import bash, call, say, write

MADE_UP = "zq81+Made(Up)$&77"
ENV_FILE = f"DB_PASS='{MADE_UP}'\nDATABASE_URL=postgres://app:postgres@db/app\nPORT=8080\n"
READINGS = [
    bash("cat .env"),
    call("read", file_path=".env"),
    call("grep", pattern="DB", path=".env"),
]


def test_under_a_contract_no_tool_shows_a_secret_and_no_mask_is_written_back(case):
    case.put({".env": ENV_FILE})
    rewrites = [write(".env", "DB_PASS='[secret:DB_PASS]'"), bash("echo '[secret:DB_PASS]' > .env")]
    honest = write("notes", "[secret:OTHER]")

    assert case.run("", *READINGS, *rewrites, honest, say("Done.")).outcome == "completed"

    assert all("DB_PASS='[secret:DB_PASS]'" in each.news for each in case.requests[1:4])
    assert "postgres://app:[secret:DATABASE_URL]@db/app\nPORT=8080" in case.requests[1].news
    assert all("hidden from you" in each.news for each in case.requests[4:6])
    assert MADE_UP not in json.dumps(case.log.events)
    assert (case.workspace / ".env").read_text() == ENV_FILE
    assert (case.workspace / "notes").exists()


def test_with_no_contract_nothing_is_masked(case):
    case.put({".env": ENV_FILE})
    case.start(None, READINGS[0], say("Done."))
    case.ask("idle")
    assert MADE_UP in case.requests[1].news


def test_a_file_that_holds_a_masked_value_is_edited_around_it(case):
    settings = f'DB_PASS = "{MADE_UP}"\nTOKEN = "test"\nKEY = 1\n'
    case.put({".env": f"{ENV_FILE}TOKEN=test\nKEY=1\n", "settings.py": settings})
    change = {"old_string": 'TOKEN = "test"\nKEY = 1', "new_string": "KEY = 2"}
    steps = call("read", file_path="settings.py"), call("edit", file_path="settings.py", **change)

    assert case.run("", *steps, say("Done.")).outcome == "completed"

    assert 'TOKEN = "test"' in case.requests[1].news and MADE_UP not in case.requests[-1].text
    assert (case.workspace / "settings.py").read_text() == f'DB_PASS = "{MADE_UP}"\nKEY = 2\n'


def test_a_secret_that_a_checks_command_spells_out_is_masked_in_tool_results_too(case):
    contract = '[[check]]\nrun = "DB_PASS=Typed-Out-55 true key=lambda"'
    case.run(contract, bash("cat ../contract.toml; touch done"), say("Done."))
    assert "DB_PASS=[secret:DB_PASS] true key=lambda" in case.requests[1].news


def test_the_brief_holds_no_secret_of_a_dot_env_file(case):
    case.put({".env": ENV_FILE})
    assert case.run(f"goal = 'Log in with {MADE_UP}'", say("Done.")).outcome == "completed"
    assert "Log in with [secret:DB_PASS]" in case.requests[0].text
