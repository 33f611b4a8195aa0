"""Classes to and from stored JSON, by declared keys, so that a rename cannot change a format."""

import functools
from collections.abc import Callable, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import attrs

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")


class _Format(NamedTuple):
    keys: dict[str, str]
    """By field."""
    later: Sequence[str]


_formats: dict[type, _Format] = {}


def stored(keys: str, later: str = "", **renamed: str) -> Callable[[type[T]], type[T]]:
    """Declare the keys of an attrs class or a named tuple, which must cover its fields.

    Keys in `later` came after the class was first released. They are left out while they hold
    their default, so older records keep their digests. `field="key"` names a key's field.
    """

    def declare(cls: type[T]) -> type[T]:
        field_of = {key: field for field, key in renamed.items()}
        by_field = {field_of.get(key, key): key for key in f"{keys} {later}".split()}
        fields = attrs.fields_dict(cls) if attrs.has(cls) else vars(cls)["_fields"]
        if unmatched := set(by_field) ^ set(fields):
            raise TypeError(f"{cls.__name__}: fields and stored keys differ in {sorted(unmatched)}")
        _formats[cls] = _Format(by_field, later.split())
        return cls

    return declare


def to_stored(value: object) -> Any:
    """Convert a value to JSON data, with the keys that its class declares."""
    return _converter().unstructure(value)


def from_stored(data: object, cls: type[T]) -> T:
    """Build a value of this class from stored JSON data."""
    return _converter().structure(data, cls)


def prepare(*classes: type) -> None:
    """Build the code that converts these classes, for which their first use would have to wait."""
    for cls in classes:
        _converter().get_structure_hook(cls)
        _converter().get_unstructure_hook(cls)


@functools.cache
def _converter() -> "cattrs.Converter":
    """Build the converter that reads and writes classes by their declared keys."""
    import cattrs  # A host with no contract never needs it.
    from cattrs import cols, gen

    converter = cattrs.Converter(detailed_validation=False, prefer_attrib_converters=False)
    for plain in (str, int, float, bool):  # 900 must not come back as 900.0, nor None as "None".
        converter.register_structure_hook(plain, _as_it_is)

    def overrides(cls: type) -> dict[str, Any]:
        if cls not in _formats:
            raise TypeError(f"{cls.__name__} declares no stored keys")
        keys, later = _formats[cls]
        return {
            field: gen.override(rename=key, omit_if_default=key in later)
            for field, key in keys.items()
        }

    converter.register_unstructure_hook_factory(
        attrs.has, lambda cls: gen.make_dict_unstructure_fn(cls, converter, **overrides(cls))
    )
    converter.register_structure_hook_factory(
        attrs.has, lambda cls: gen.make_dict_structure_fn(cls, converter, **overrides(cls))
    )

    def is_declared_tuple(cls: Any) -> bool:
        return cols.is_namedtuple(cls) and cls in _formats

    converter.register_unstructure_hook_factory(
        is_declared_tuple,
        lambda cls: cols.namedtuple_dict_unstructure_factory(cls, converter, **overrides(cls)),
    )
    converter.register_structure_hook_factory(
        is_declared_tuple,
        lambda cls: cols.namedtuple_dict_structure_factory(cls, converter, **overrides(cls)),
    )
    return converter


def _as_it_is(value: object, cls: type) -> object:
    return cls(value) if issubclass(cls, Enum) else value
