"""Reading scenario files. No host runs here."""

import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from gungnir_loop.diff.expectations import matches
from gungnir_loop.diff.scenario import DUTIES, SHIPPED, load_scenarios

GOOD = """\
- name: mine
  duties: [tools]
  model: [say: Café]
  do: [create, ask: Go]
  expect: [turn/end]
"""
MANUAL = (Path(__file__).parents[2] / "docs/internals/diff.md").read_text(encoding="utf-8")


def test_the_shipped_scenarios_cover_each_duty_many_times():
    scenarios = load_scenarios()
    assert len(scenarios) >= 40
    assert all(scenario.claim for scenario in scenarios)
    assert all(sum(duty in s.duties for s in scenarios) >= 5 for duty in DUTIES)


def test_the_schema_the_plugin_and_the_manual_know_the_same_actions():
    action = YAML(typ="safe").load(SHIPPED.with_name("scenario.schema.yaml"))["$defs"]["actions"]
    allowed = {*action["items"]["then"]["enum"], *action["items"]["else"]["properties"]}
    source = (SHIPPED.with_name("plugin") / "actions.js").read_text(encoding="utf-8")
    tables = "".join(re.findall(r"(?ms)^const [A-Z]+ = \{$.*?^\}$", source))
    assert set(re.findall(r"(?m)^  (?:async )?(\w+)[(:]", tables)) == allowed
    assert {name for name in allowed if not re.search(rf"`{name}[`:]", MANUAL)} == set()


def test_a_file_with_a_bom_crlf_and_an_odd_name_reads_like_a_clean_one(tmp_path):
    clean, saved = tmp_path / "clean.yaml", tmp_path / "my scénarios" / "A B.YML"
    clean.write_text(GOOD, encoding="utf-8")
    saved.parent.mkdir()
    saved.write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    assert load_scenarios(saved.parent) == load_scenarios(clean)
    assert load_scenarios(clean)[0].answers[0].reply.text == "Café"


BOMB = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD.replace("expect:", "expcet:"), "'expcet' cannot stand here; did you mean expect?"),
        (GOOD.replace("ask:", "asks:"), "scenario mine, do, item 2: 'asks' cannot stand here"),
        (GOOD.replace("ask: Go", "ask"), "'ask' needs an argument"),
        (GOOD.replace("create", "idle: 1"), "'idle' takes no argument"),
        (GOOD.replace("tools", "tool"), "did you mean tools?"),
        (GOOD.replace("Go", "42"), "42 is not of type 'string'"),
        (GOOD.replace("Go", "2024-01-02"), "put it in quotes"),
        (GOOD.replace("Go", ".nan"), "put it in quotes"),
        (GOOD.replace("mine", "../mine"), "does not match"),
        (GOOD.replace("  expect: [turn/end]\n", ""), "'expect' is a required property"),
        (GOOD.replace("  do: [create, ask: Go]\n", ""), "give either `do` or `headless`"),
        (GOOD + GOOD, "there is another scenario named mine"),
        (GOOD.replace("  do", "\tdo"), "is not valid YAML"),
        (GOOD.encode("cp1252"), "is not UTF-8"),
        ("name: mine", "a list of scenarios"),
        ("", "a list of scenarios"),
        ("&a [*a]", "an alias holds itself"),
        pytest.param(BOMB, "holds over 100,000 values", id="aliases"),
        pytest.param("#" * 2**21, "over the limit of 1 MiB", id="size"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_before_anything_runs(
    content, message, tmp_path, diff
):
    file = tmp_path / "mine.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    result = diff("--scenarios", tmp_path)
    assert result.exit_code == 2
    assert result.stderr.startswith(f"gungnir: {file}")
    assert message in result.stderr


def test_selecting_nothing_or_keeping_into_a_used_folder_is_trouble(tmp_path, diff):
    (tmp_path / "notes.txt").write_text("mine")
    for arguments, cause in [
        ([tmp_path], "holds no scenario file"),
        (["--only", "no-such-*"], "has a name like 'no-such-*'"),
        (["--keep", tmp_path], "is not empty"),
    ]:
        result = diff("--scenarios", *arguments)
        assert result.exit_code == 2
        assert cause in result.stderr


@pytest.mark.parametrize(
    ("pattern", "fitting", "other"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}}, {"a": {"b": True}}),
        ({"a": None}, {}, {"a": 0}),
        ({"a": {"b": None}}, {"a": {}}, {}),
        ([1, {}], [1, {"a": 2}], [1, {}, 3]),
        ({"contains": "ell"}, {"a": [{"b": "hello"}]}, {"hello": 1}),
    ],
)
def test_a_pattern_fits_what_it_names_and_nothing_else(pattern, fitting, other):
    assert matches(pattern, fitting)
    assert not matches(pattern, other)


def test_the_manuals_phases_are_the_bundles_and_its_scenarios_exist():
    root = Path(__file__).parents[2]
    rules = (root / "docs/internals/driver-rules.md").read_text(encoding="utf-8")
    source = (root / "bundles/gungnir-loop/agents/phases.js").read_text(encoding="utf-8")
    written = {
        phase: re.findall(r"`(\w+)` → `(\w+)`", moves)
        for phase, moves in re.findall(r"(?m)^\| `(\w+)` \| (?:idle|running) \|([^|]*)", rules)
    }
    built = {
        phase: re.findall(r"(\w+): '(\w+)'", moves)
        for phase, moves in re.findall(
            r"(?m)^  (\w+): (?:\w+\(|.* next: )(\{.*?\})", source.partition("PHASES =")[2]
        )
    }
    assert written == built
    assert len(built) == 10
    last_cells = re.findall(r"(?m)\| ((?:`[a-z-]+`(?:, )?)+) \|$", rules)
    cited = set(re.findall(r"[a-z-]+", " ".join(last_cells)))
    assert len(cited) > 30
    assert cited <= {scenario.name for scenario in load_scenarios()}
