"""Made-up scenarios, in the real host with the scripted model."""

import json

import pytest

from gungnir_loop.diff.fuzz.generator import generate, smaller
from gungnir_loop.diff.scenario import build_scenario, load_scenarios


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
def test_a_planted_fault_is_found_and_shrunk_to_a_file_that_is_a_scenario(tmp_path, faulty_diff):
    seed = next(n for n in range(5000) if _is_short_and_injects(generate(n, 0)))
    fault = "Agent.prototype.inject = () => {}"

    result = faulty_diff(fault, "--fuzz", 1, "--seed", seed, "--keep", tmp_path / "found")

    assert result.returncode == 1
    assert "0 same, 1 different, 0 discarded" in result.stdout
    [found] = load_scenarios(tmp_path / "found")
    assert [list(each) if isinstance(each, dict) else each for each in found.runs[0].do] == [
        "create",
        ["inject"],
    ]


def _is_short_and_injects(entry):
    return len(json.dumps(entry)) < 320 and '"inject"' in json.dumps(entry["do"])


def test_fuzzing_takes_no_scenario_files(diff):
    assert diff("--fuzz", 1, "--scenarios").exit_code == 2
    assert diff("--seed", 1).exit_code == 2
