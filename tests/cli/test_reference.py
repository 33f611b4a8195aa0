"""`docs/cli.md` is generated. To refresh it: `python tests/cli/test_reference.py`."""

from pathlib import Path

import click

from gungnir_loop.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"


def sections(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=100)
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from sections(command.get_command(context, child), child, context)
    else:
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"


def reference():
    opening = "# Commands\n\nThe `--help` of each command, from which this page is generated.\n"
    return "\n".join([opening, *sections(main, "gungnir")])


def test_the_command_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference()


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
