"""The manual's links lead somewhere, and it leaves out no option and no key."""

import re
from pathlib import Path

import click
import pytest

from gungnir_loop.cli import main
from gungnir_loop.plugins import local_kinds

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
FOR_USERS = "\n".join(
    page.read_text("utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
)


def commands_under(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from commands_under(command) if isinstance(command, click.Group) else [command]


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_every_flag_is_in_its_commands_help_and_the_manual_names_no_other():
    flags = set()
    for command in commands_under(main):
        offered = (each for each in command.params if not getattr(each, "hidden", False))
        own = {flag for each in offered for flag in each.opts if flag.startswith("--")}
        assert own <= set(re.findall(r"--[\w-]+", command.get_help(click.Context(command))))
        flags |= own
    given = re.findall(r"(?:\$ |^|`)gungnir ([^`\n#]*)", FOR_USERS, re.MULTILINE)
    unquoted = re.sub(r'"[^"]*"', "", "\n".join(given))
    assert set(re.findall(r"--[\w-]+", unquoted)) - flags <= {"--help"}


@pytest.mark.parametrize("reader", ["contract/file.py", "plans/model/plan_file.py"])
def test_every_key_of_a_contract_or_a_plan_is_named(reader):
    source = (ROOT / "src" / "gungnir_loop" / reader).read_text("utf-8")
    keys = set(re.findall(r'table\.(?:get|texts|count|parse|tables?)\(\s*"(\w+)"', source))
    assert len(keys) > 5
    keys |= {key for kind in local_kinds({}) for key in (kind.key, *kind.options)}
    assert [key for key in keys if not re.search(rf"[`\[\n]{key}(`|]| =)", FOR_USERS)] == []
