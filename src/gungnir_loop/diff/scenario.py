"""Scenario files: what to make happen in the host, and what must then be seen."""

import difflib
import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import jsonschema
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from gungnir_loop.errors import UsageError
from gungnir_loop.testing import Call, Reply
from gungnir_loop.text import one_line

SHIPPED = Path(__file__).with_name("scenarios")
MAX_FILE_BYTES = 1 << 20
MAX_VALUES = 100_000  # aliases can make a small file hold any number
DUTIES = {
    "lifecycle": "Lifecycle",
    "boundaries": "Turn and step boundaries",
    "pre-step": "Pre-step",
    "request": "Request",
    "stream": "Stream",
    "tools": "Tools",
    "cancellation": "Cancellation",
    "resume": "Resume and fork",
    "prompt": "System prompt",
}

# An action, pattern or call, as `name` or `{name: argument}`.
Named: TypeAlias = str | dict[str, Any]


@attrs.frozen
class ScenarioReply:
    reply: Reply
    to: str | None  # serves only a request whose newest input holds this text


@attrs.frozen(kw_only=True)
class HostRun:
    """A scenario's part in one start of the host."""

    do: list[Named] = attrs.field(factory=list)
    when: list[dict[str, Any]] = attrs.field(factory=list)
    headless: list[str] = attrs.field(factory=list)
    settings: dict[str, Any] = attrs.field(factory=dict)
    patch: list[dict[str, Any]] = attrs.field(factory=list)
    driver: str | None = None

    @property
    def sends_signal(self) -> bool:
        return self._does("signal")

    @property
    def needs_own_host(self) -> bool:
        at_start = self.headless or self.settings.get("agents")
        return (
            bool(at_start)
            or self.sends_signal
            or self._does("settings")
            or self._does("unload_driver")
        )

    def _does(self, action: str) -> bool:
        values = _values([self.do, self.when])
        return any(v == action or (isinstance(v, dict) and action in v) for v in values)


@attrs.frozen(kw_only=True)
class Scenario:
    name: str
    duties: list[str]
    answers: list[ScenarioReply]
    runs: list[HostRun]
    expect: list[Named]
    never: list[Named] = attrs.field(factory=list)
    claim: str = ""
    lenient: bool = False
    """What goes otherwise than written is compared, and is no trouble."""
    lean: bool = False
    timeout: float = 60


def name_and_argument(item: Named) -> tuple[str, Any]:
    """Split an action, pattern or call into its name and its argument."""
    return (item, {}) if isinstance(item, str) else next(iter(item.items()))


def load_scenarios(source: Path = SHIPPED) -> list[Scenario]:
    """Read one file, or each `.yaml` and `.yml` file of a folder. Raises `UsageError`."""
    files = [source]
    if source.is_dir():
        files = [
            file
            for file in sorted(source.iterdir())
            if file.suffix.lower() in (".yaml", ".yml") and not file.name.startswith(".")
        ]
    if not files:
        raise UsageError(f"{source} holds no scenario file (*.yaml, *.yml)")
    scenarios: dict[str, Scenario] = {}
    for file in files:
        for entry in _read(file):
            if entry["name"] in scenarios:
                raise UsageError(f"{file}: there is another scenario named {entry['name']}")
            try:
                scenarios[entry["name"]] = build_scenario(entry)
            except UsageError as error:
                raise UsageError(f"{file}: {error}") from error
    return list(scenarios.values())


def _read(file: Path) -> list[dict[str, Any]]:
    """Parse a YAML file of scenarios, and return its entries once they fit the schema.

    Raises `UsageError` if the file is unreadable, too large or invalid.
    """
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{file} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        content = YAML(typ="safe").load(file.read_text(encoding="utf-8-sig"))
        _refuse_what_json_cannot_hold(file, content)
        errors = _validator().iter_errors(content)
        error = max(errors, key=lambda found: found.validator != "required", default=None)
    except OSError as failure:
        raise UsageError(f"{file}: {failure.strerror}") from failure
    except UnicodeDecodeError as failure:
        raise UsageError(f"{file} is not UTF-8; save it as UTF-8") from failure
    except RecursionError as failure:
        raise UsageError(f"{file} nests too deeply, or an alias holds itself") from failure
    except (YAMLError, ValueError) as failure:
        raise UsageError(f"{file} is not valid YAML: {failure}") from failure
    if error is not None:
        raise UsageError(f"{file}: {_explain(error, content)}")
    return list(content)


def _refuse_what_json_cannot_hold(file: Path, content: Any) -> None:
    """Raise `UsageError` for a key or value with no JSON form, or for too many values."""
    for count, value in enumerate(_values(content)):
        if count > MAX_VALUES:
            raise UsageError(f"{file} holds over {MAX_VALUES:,} values")
        keys = [key for key in value if not isinstance(key, str)] if isinstance(value, dict) else []
        number = isinstance(value, float) and math.isfinite(value)
        if keys or not (number or isinstance(value, dict | list | str | int | None)):
            odd = keys[0] if keys else value
            raise UsageError(f"{file}: YAML does not read {odd} as text; put it in quotes")


@cache
def _validator() -> jsonschema.Draft202012Validator:
    schema = YAML(typ="safe").load(Path(__file__).with_name("scenario.schema.yaml"))
    return jsonschema.Draft202012Validator(schema)


def _actions(bare: bool) -> list[str]:
    schema: Any = _validator().schema
    action = schema["$defs"]["actions"]["items"]
    return list(action["then"]["enum"] if bare else action["else"]["properties"])


def _explain(error: jsonschema.ValidationError, content: Any) -> str:
    """Word a schema error with the scenario's name, its place, and the likeliest cure."""
    if not error.absolute_path:
        return "a scenario file is a list of scenarios, each starting with `- name: …`"
    first, *path = error.absolute_path
    name = content[first].get("name") if isinstance(content[first], dict) else None
    parts = [f"item {part + 1}" if isinstance(part, int) else part for part in path]
    place = ", ".join([f"scenario {name or int(first) + 1}", *parts])
    schema: Any = error.schema
    if error.validator == "additionalProperties" and isinstance(error.instance, dict):
        known = list(schema["properties"])
        unknown = next(key for key in error.instance if key not in known)
    elif error.validator == "enum" and isinstance(error.instance, str):
        known, unknown = schema["enum"], error.instance
    else:
        return f"{place}: {one_line(error.message, 200)}"
    if unknown in _actions(bare=error.validator != "enum") and "create" in known:
        fault = "needs an argument" if error.validator == "enum" else "takes no argument"
        return f"{place}: {unknown!r} {fault}"
    close = difflib.get_close_matches(unknown, known, n=1)
    advice = f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}"
    return f"{place}: {unknown!r} cannot stand here; {advice}"


def build_scenario(entry: dict[str, Any]) -> Scenario:
    """Build a scenario from an entry that fits the schema."""
    fields = dict(entry)
    first = {key: fields.pop(key) for key in attrs.fields_dict(HostRun) if key in fields}
    runs = [HostRun(**run) for run in (first, *fields.pop("restarts", []))]
    if any(bool(run.do) == bool(run.headless) for run in runs):
        raise UsageError(f"scenario {entry['name']}: give either `do` or `headless`")
    answers = [_answer(**reply) for reply in fields.pop("model", [])]
    return Scenario(answers=answers, runs=runs, **fields)


def _answer(to: str | None = None, say: str | None = None, **fields: Any) -> ScenarioReply:
    calls = tuple(Call(*name_and_argument(call)) for call in fields.pop("calls", []))
    return ScenarioReply(Reply(text=say, calls=calls, **fields), to)


def _values(content: Any) -> Iterator[Any]:
    """Yield a value and all that is nested in it."""
    yield content
    if isinstance(content, dict | list):
        for item in content.values() if isinstance(content, dict) else content:
            yield from _values(item)
