"""Makes up scenarios from the actions and moments of scenario files, and makes them smaller.

Each one ends by itself: no action waits for something that may never come.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from random import Random
from typing import Any, NamedTuple, TypeAlias

from gungnir_loop.diff.scenario import Named

ScenarioEntry: TypeAlias = dict[str, Any]
"""A scenario as its file has it."""


class Moment(NamedTuple):
    at: Named
    special: Sequence[Named] = ()
    """What can be done here alone."""
    logged: bool = False
    """Its listener can log nothing, so actions mostly follow a microtask."""
    only_special: bool = False


_THROW: Named = {"throw": "planted"}
_STATUS = [Moment({"agent/status": {"status": status}}) for status in ("running", "idle")]
_EDGES = [Moment(event, logged=True) for event in ("turn/start", "turn/end", "step/end")]
_TURN = [
    *(_STATUS + _EDGES) * 2,
    *(Moment(event, logged=True) for event in ("step/start", "user/message", "assistant/message")),
    *(Moment(f"agent/inbox/{change}") for change in ("inserted", "claimed", "discarded")),
    *(Moment({"agent/assistant-stream": {"frame": {"type": t}}}) for t in ("chunk", "end")),
    Moment("system-prompt/assemble", [_THROW]),
    Moment("agent/pre-step", [_THROW, "reject", {"amend": {"messages": []}}]),
    Moment("agent/pre-step", [{"amend": {"startsRequestSeries": True}}]),
    Moment("agent/request", [_THROW, {"amend": {"model": "deepseek-v4-pro"}}]),
    Moment("llm/stream", [_THROW, "cancel", {"stream": [{"throw": "planted"}]}], only_special=True),
    Moment("agent/turn-stopping", [_THROW]),
    Moment("agent/error"),
]
_CALLS = [
    Moment("tool/call", logged=True),
    Moment("tool/result", logged=True),
    Moment("tools/pre-execute", [_THROW, {"deny": "No"}, "make_probes_exclusive"]),
    Moment("tools/post-execute", [_THROW]),
    *[Moment("probe/run", [_THROW, "conclude_turn", {"add_context": "More"}])] * 3,
    *(Moment(f"scheduler/{stage}", [_THROW]) for stage in ("prepare", "dispatch", "finalize")),
]
_FAILURE = [Moment("agent/request-error", [_THROW, "retry"]), Moment("assistant/attempt", (), True)]
_ENDINGS: list[Named] = [_THROW, "abort_setup", {"background": ["dispose_owner"]}]
_LIFE = [
    *(Moment(event, _ENDINGS) for event in ("setup/commit", "session/created", "agent/created")),
    # A turn that started here would race the rest of the loading or the teardown.
    *(
        Moment(f"storage/{stage}", [*_ENDINGS, "cancel"], only_special=True)
        for stage in ("create", "open", "read", "append")
    ),
    *(
        Moment(event, [*_ENDINGS, "observe", "cancel", {"inject": "Late"}], only_special=True)
        for event in ("scope/disposed", "storage/close", "agent/disposed")
    ),
]
_REPLIES: list[ScenarioEntry] = [
    *[{"say": "Done"}] * 3,
    {"say": "Cut sh", "stop": "max_tokens"},
    {"status": 400},
    {"status": 500},
]
_LOGGED = (
    *("turn/start", "step/start", "user/message", "request/header", "assistant/message"),
    *("tool/call", "tool/result", "agent/inbox/spliced"),
)
_TOOLS = ("probe", "parallel_probe", "parallel_probe")
_PARTS = ("when", "model", "do")
_OPTIONAL_KEYS = ("nth", "setup")


def generate(seed: int, number: int) -> ScenarioEntry:
    """Make up a scenario, which is always the same for the same two numbers."""
    return _Generator(Random(f"{seed}/{number}")).scenario(f"fuzz-{seed}-{number}")


class _Generator:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._texts = (f"Text {number}" for number in count(1))

    def scenario(self, name: str) -> ScenarioEntry:
        """Make up a random scenario: the model's replies, the actions, and the hooks."""
        random = self._random
        model = [self._reply() for _ in range(random.randint(0, 2))]
        moments = list(_TURN)
        moments += _CALLS * 2 if any("calls" in reply for reply in model) else []
        moments += _FAILURE * 3 if any("status" in reply for reply in model) else []
        actions = [self._opening("create"), *self._burst()]
        if about_lifecycle := random.random() < 0.3:
            moments = _LIFE * 6 + moments
            actions += [random.choice(["dispose", "dispose_owner"]), self._opening("resume")]
        if about_lifecycle or random.random() < 0.4:
            actions += self._burst()
        return {
            "name": name,
            "duties": ["lifecycle" if about_lifecycle else "boundaries"],
            "lenient": True,
            "lean": True,
            "timeout": 10,
            "model": model,
            "when": [self._hook(random.choice(moments)) for _ in range(random.randint(1, 4))],
            "do": actions,
            "expect": ["host/exit"],
        }

    def _reply(self) -> ScenarioEntry:
        random = self._random
        if random.random() < 0.5:
            return {"calls": random.choices(_TOOLS, k=random.randint(1, 3))}
        return random.choice(_REPLIES)

    def _opening(self, way: str) -> Named:
        if self._random.random() < 0.8:
            return way
        return {way: {"setup": self._actions([*_ENDINGS, "microtask"])}}

    def _burst(self) -> list[Named]:
        """Make up a prompt, what else is done in its tick, and the wait for the outcome."""
        actions = [self._action() for _ in range(self._random.choice([0, 0, 1, 2]))]
        actions.insert(self._random.randint(0, len(actions)), {"followup": next(self._texts)})
        return [*actions, "idle"]

    def _hook(self, moment: Moment) -> ScenarioEntry:
        """Make up a `when` entry, which takes random actions at the given moment."""
        later = self._random.random() < (0.8 if moment.logged else 0.15)
        if moment.only_special:
            actions = [self._random.choice(moment.special)]
        else:
            actions = self._actions(moment.special)
            if later:
                actions.insert(0, "microtask")
        nth = {"nth": 2} if self._random.random() < 0.2 else {}
        return {"at": moment.at, **nth, "do": actions}

    def _actions(self, special: Sequence[Named]) -> list[Named]:
        if special and self._random.random() < 0.5:
            return [self._action()] * self._random.randint(0, 1) + [self._random.choice(special)]
        return [self._action() for _ in range(self._random.randint(1, 3))]

    def _action(self) -> Named:
        """Pick one action at random, by weight, and make up its arguments."""
        random, text = self._random, next(self._texts)
        splice = {
            "target": random.choice(["next-step", "next-turn"]),
            "start": random.choice([0, 1, -1, 0.5, 9]),
            "count": random.choice([0, 1, -1, 9]),
            **random.choice(list[Mapping[str, Any]]([{}, {"texts": [text]}, {"repeat": True}])),
        }
        surroundings: list[Named] = [
            {"context": text},
            {"prompt": text},
            {"tool": {"name": "extra"}},
        ]
        weighted: list[tuple[Named, int]] = [
            ({"followup": text}, 6),
            ({"steer": text}, 4),
            ({"inject": text}, 2),
            ("cancel", 3),
            ({"cancel": {"keepInbox": True}}, 4),
            ({"cancel": {"kind": "disposed", "keepInbox": random.random() < 0.5}}, 1),
            ({"maintenance": random.choice([[], ["microtask"], [{"steer": text}], [_THROW]])}, 3),
            ({"background": [random.choice(["dispose", "dispose_owner"])]}, 1),
            ({"splice_inbox": splice}, 1),
            (random.choice(surroundings), 2),
            ({"options": {"model": "deepseek-v4-pro"}}, 1),
            ({"fail_to_log": random.choice(_LOGGED)}, 1),
            ("observe", 1),
        ]
        actions, weights = zip(*weighted, strict=True)
        chosen: Named = random.choices(actions, weights)[0]
        return chosen


def smaller(entry: ScenarioEntry) -> Iterator[ScenarioEntry]:
    """Yield each scenario that has one item less than this one."""
    for part in _PARTS:
        for reduced in _without_one_item(entry[part]):
            if reduced or part != "do":
                yield entry | {part: reduced}


def _without_one_item(value: Any) -> Iterator[Any]:
    """Yield copies of `value` that each lack one list item or optional key, at any depth."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            before, after = value[:index], value[index + 1 :]
            yield before + after
            yield from ([*before, reduced, *after] for reduced in _without_one_item(item))
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _OPTIONAL_KEYS:
                yield {other: kept for other, kept in value.items() if other != key}
            if not (key in ("calls", "background", "do") and len(item) == 1):
                yield from (value | {key: reduced} for reduced in _without_one_item(item))
