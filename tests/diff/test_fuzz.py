"""Made-up scenarios, in the real host with the scripted model."""

import json
import shutil

import pytest

from gungnir_loop.diff.fuzz import search
from gungnir_loop.diff.fuzz.generate import generate
from gungnir_loop.diff.fuzz.shrink import smaller
from gungnir_loop.diff.scenario import build_scenario, load_scenarios
from gungnir_loop.host import profiles


def test_a_seed_gives_the_same_valid_scenarios_and_each_reduction_is_valid_and_smaller():
    entries = [generate(7, number) for number in range(20)]
    assert entries == [generate(7, number) for number in range(20)]
    assert len({json.dumps(entry["do"]) + json.dumps(entry["when"]) for entry in entries}) == 20
    for entry in entries[:5]:
        for reduced in smaller(entry):
            assert build_scenario(reduced).name == entry["name"]
            assert len(json.dumps(reduced)) < len(json.dumps(entry))


@pytest.mark.tier("default")
def test_a_few_dozen_made_up_scenarios_are_the_same(tmp_path, diff):
    result = diff("--fuzz", 48, "--seed", 1, "--keep", tmp_path / "found", "--json")
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["same"] >= 44


@pytest.mark.timeout(600)
@pytest.mark.tier("all")
def test_a_planted_fault_is_found_and_shrunk_to_a_file_that_is_a_scenario(
    tmp_path, monkeypatch, diff
):
    bundles = shutil.copytree(profiles.BUNDLES, tmp_path / "bundles")
    with (bundles / "gungnir-loop" / "agents" / "agent.js").open("a", encoding="utf-8") as source:
        source.write("\nAgent.prototype.inject = () => {}\n")
    monkeypatch.setattr(profiles, "BUNDLES", bundles)
    scripts = [["create", {"steer": "Honest"}], ["create", "observe", {"inject": "Lost"}]]

    def plain(seed, number):
        return generate(seed, number) | {"model": [], "when": [], "do": scripts[number]}

    monkeypatch.setattr(search, "generate", plain)

    result = diff("--fuzz", 2, "--keep", tmp_path / "found")

    assert result.exit_code == 1
    assert "1 same, 1 different, 0 discarded" in result.stdout
    [found] = load_scenarios(tmp_path / "found")
    assert list(found.runs[0].do) == ["create", {"inject": "Lost"}]


def test_fuzzing_takes_no_scenario_files(diff):
    assert diff("--fuzz", 1, "--scenarios").exit_code == 2
    assert diff("--seed", 1).exit_code == 2
