"""Hooks are pluggy's, with its wrappers and its ordering."""

from types import SimpleNamespace

import pytest

from gungnir_loop import hookimpl, plugins
from gungnir_loop.checks import CheckKind
from gungnir_loop.errors import PluginError


def load(**classes):
    entry_points = [SimpleNamespace(name=name, load=cls) for name, cls in classes.items()]
    return plugins.Plugins({}, entry_points=entry_points)


def offering(answer, **marks):
    class Plugin:
        @hookimpl(**marks)
        def gungnir_driver(self):
            return answer

        @hookimpl(**marks)
        def gungnir_strategies(self):
            return [SimpleNamespace(modes=(), act=answer)]

    return Plugin


def test_with_no_marks_the_first_name_serves_and_lists_come_in_the_order_of_names():
    loaded = load(a=offering("a"), b=offering("b"))
    assert (loaded.driver(), [each.act for each in loaded.strategies()]) == ("a", ["a", "b"])


def test_tryfirst_and_trylast_overrule_the_names():
    loaded = load(a=offering("a", trylast=True), b=offering("b", tryfirst=True), c=offering("c"))
    assert (loaded.driver(), [each.act for each in loaded.strategies()]) == ("b", ["b", "c", "a"])


def test_a_wrapper_can_change_the_answer_and_is_named_if_it_fails():
    class Wrapper:
        @hookimpl(wrapper=True)
        def gungnir_driver(self):
            return f"around {(yield)}"

        @hookimpl(wrapper=True)
        def gungnir_strategies(self):
            yield
            raise KeyError("slip")

    loaded = load(inner=offering("inner"), outer=Wrapper)
    assert loaded.driver() == "around inner"
    with pytest.raises(PluginError, match="'outer' failed in gungnir_strategies"):
        loaded.strategies()


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [
        (SimpleNamespace(key="mine"), "instances of CheckKind"),
        (type("Mine", (CheckKind,), {"key": "tests"})(), "both define the check kind 'tests'"),
    ],
)
def test_a_kind_is_a_check_kind_with_a_key_of_its_own(kind, complaint):
    class Plugin:
        @hookimpl
        def gungnir_check_kinds(self):
            return [kind]

    with pytest.raises(PluginError, match=complaint):
        load(mine=Plugin, prove=object).check_kinds()
