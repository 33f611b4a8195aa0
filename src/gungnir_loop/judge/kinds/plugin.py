"""The part of the plugin `prove` that needs no host: its kinds of check."""

from gungnir_loop.checks import CheckKind
from gungnir_loop.hookspecs import hookimpl


@hookimpl
def gungnir_check_kinds() -> list[CheckKind]:
    from gungnir_loop.judge.kinds import answer, command, file, human  # only under a contract

    return [command.Command(), file.File(), answer.Answer(), human.Human()]
