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
