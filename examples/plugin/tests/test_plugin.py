"""Install the plugin, then run `pytest` in its folder. No key and no network are needed."""

import asyncio

from gungnir_example_plugin import Ratchet

from gungnir_loop import Outcome, RunResult, run
from gungnir_loop.checks import CheckContext, CommandResult, Status
from gungnir_loop.testing import RealHost, ScriptedModel, bash, say

CONTRACT = """
[[check]]
ratchet = "grep -c TODO notes.txt"
drop = 2
"""


def clear_todos(host: RealHost) -> RunResult:
    contract = host.root / "contract.toml"
    contract.write_text(CONTRACT)
    return run("Clear two TODOs", contract=contract, cwd=host.workspace, env=host.env)


def test_the_stronger_model_takes_over_after_two_refusals(
    host: RealHost, model: ScriptedModel
) -> None:
    (host.workspace / "notes.txt").write_text("TODO\n" * 3)
    for todos_left in (4, 2, 1):
        model.script(bash(f"yes TODO | head -n {todos_left} > notes.txt"), say("Done."))

    result = clear_todos(host)

    assert result.outcome is Outcome.PROVEN
    assert "the count is 4; it was 3 and may be 1 at most" in model.requests[2].news
    asked = [request.body["model"] for request in model.requests]
    assert asked == ["deepseek-flash"] * 4 + ["deepseek-v4-pro"] * 2


def test_a_count_that_cannot_be_taken_is_inconclusive() -> None:
    async def shell(command: str, seconds: float) -> CommandResult:
        return CommandResult(exit_code=2, output="grep: notes.txt: No such file or directory")

    async def read(path: str) -> bytes:
        raise FileNotFoundError(path)

    context = CheckContext(answer="Done.", shell=shell, read=read, stamp=lambda path: None)
    settings = {"ratchet": "grep -c TODO notes.txt", "drop": 0, "start": 3}

    assert asyncio.run(Ratchet().run(settings, context)).status is Status.INCONCLUSIVE
