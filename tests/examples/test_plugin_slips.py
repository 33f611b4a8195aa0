"""What a first plugin tends to do."""

import json

from support.python_plugin import python_with

from gungnir_loop.testing import say

PLUGIN = """
    from gungnir_loop import hookimpl
    from gungnir_loop.checks import CheckKind, Result, Status

    print("loading")

    class Words(CheckKind):
        key = "words"
        options = {"among": list[str]}

        async def run(self, settings, context):
            return Result(Status.PASS, " ".join(settings["among"]))

    @hookimpl
    def gungnir_check_kinds():
        return [Words()]
"""


def run_with(host, plugin):
    python = python_with(host.root / "python", first=plugin)
    contract = host.root / "contract.toml"
    contract.write_text('[[check]]\nwords = "any"\namong = ["a", "b"]\n')
    arguments = ["run", "Try", "--contract", str(contract), "--json"]
    return host.run([python, "-P", "-m", "gungnir_loop", *arguments])


def test_a_print_at_import_and_an_option_typed_as_a_list_of_strings_do_no_harm(host, model):
    model.script(say("Done."))

    ran = run_with(host, PLUGIN)

    assert [check["summary"] for check in json.loads(ran.stdout)["checks"]] == ["a b"]
    assert "loading" in ran.stderr


def test_a_class_in_place_of_an_object_is_named_with_its_cure(host):
    ran = run_with(host, PLUGIN.replace("[Words()]", "[Words]"))

    assert ran.returncode != 0
    assert "the plugin 'first'" in ran.stderr
    assert "write Words()" in ran.stderr
