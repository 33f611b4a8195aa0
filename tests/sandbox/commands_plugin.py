"""A check that runs the commands in a file, and writes down what came of each."""

import json

from anyio import Path

from gungnir_loop import hookimpl
from gungnir_loop.checks import CheckKind, Result, Status


class Commands(CheckKind):
    key = "commands"

    async def run(self, settings, context):
        file, results = Path(settings["commands"]), {}
        for name, (command, timeout) in json.loads(await file.read_bytes()).items():
            ran = await context.shell(command.replace("SCRATCH", str(context.scratch)), timeout)
            results[name] = ran._asdict() | {
                "scratch": [path.name for path in context.scratch.iterdir()]
            }
        await file.write_text(json.dumps(results))
        return Result(Status.PASS)


@hookimpl
def gungnir_check_kinds():
    return [Commands()]
