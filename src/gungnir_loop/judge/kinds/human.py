"""The `human` check, which stays open."""

from gungnir_loop.checks import CheckContext, CheckKind, Result, Settings, Status


class Human(CheckKind):
    key = "human"

    def describe(self, settings: Settings) -> str:
        return f"a person judges: {settings['human']}"

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        return Result(Status.OPEN, "only a person can judge this")
