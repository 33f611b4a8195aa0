"""`docs/api.md` declares the public API, and the code must match it."""

import importlib
import inspect
import re
from pathlib import Path

import attrs
import pytest

import gungnir_loop
from gungnir_loop.results import Attempt, RunResult, Usage

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")


def rows(first_cell):
    found = re.findall(rf"^\| `{first_cell}` \| ([^|]*)", PAGE, re.MULTILINE)
    assert found
    return [(*head, re.findall(r"`(\w+)`", cell)) for *head, cell in found]


@pytest.mark.parametrize(("name", "declared"), rows(r"(gungnir_loop[\w.]*)"))
def test_a_public_module_has_the_declared_names_and_exports_no_other(name, declared):
    module = importlib.import_module(name)
    assert [each for each in declared if not hasattr(module, each)] == []
    assert sorted(getattr(module, "__all__", declared)) == sorted(declared)


@pytest.mark.parametrize(("name", "first", "keywords"), rows(r"(\w+)\((\w+)\)"))
def test_a_function_takes_the_declared_arguments_and_needs_none(name, first, keywords):
    parameters = inspect.signature(getattr(gungnir_loop, name)).parameters
    assert list(parameters) == [first, *keywords]
    assert all(each.default is not each.empty for each in parameters.values())


def test_each_field_of_a_result_is_described():
    fields = [field.name for cls in (RunResult, Usage, Attempt) for field in attrs.fields(cls)]
    assert [name for name in fields if f"`{name}`" not in PAGE] == []
