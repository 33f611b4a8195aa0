"""What the reference promises beyond the example."""

from support.python_plugin import python_with

from gungnir_loop.testing import call, say, write

SECOND_STEP_ONLY = """
    from gungnir_loop import hookimpl
    from gungnir_loop.routing import Mode

    class SecondStep:
        modes = (Mode.FAST,)

        async def act(self, boundary):
            if boundary.step == 2:
                boundary.use_model("other")

    @hookimpl
    def gungnir_strategies():
        return [SecondStep()]
"""


def test_use_model_changes_one_step_of_a_subagent_and_not_those_after_it(host, model):
    python = python_with(host.root / "python", second_step=SECOND_STEP_ONLY)
    model.script(write("a", "1"), write("b", "2"), say("Written."), when="You are the child")
    model.script(call("subagent", description="Write", prompt="You are the child"))
    model.otherwise = say("Done.")

    ran = host.run([python, "-P", "-m", "gungnir_loop", "run", "Delegate"])

    assert ran.returncode == 0, ran.stderr
    child = [each for each in model.requests if each.session != model.requests[0].session]
    assert [each.body["model"] for each in child] == ["deepseek-flash", "other", "deepseek-flash"]
