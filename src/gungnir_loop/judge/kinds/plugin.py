"""The part of the plugin `prove` that needs no host: its kinds of check."""

from gungnir_loop.checks import CheckKind
from gungnir_loop.hookspecs import hookimpl


@hookimpl
def gungnir_check_kinds() -> list[CheckKind]:
    # These are needed only under a contract.
    from gungnir_loop.judge.kinds import answer, command, file, human

    return [command.Command(), file.File(), answer.Answer(), human.Human()]
