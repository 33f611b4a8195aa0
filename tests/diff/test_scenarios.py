"""Scenarios in the real host, with the scripted model."""

import copy
import functools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import attrs
import pytest
from support.tiers import EVERYTHING

from gungnir_loop.diff.comparison import compare_recordings
from gungnir_loop.diff.playback import record
from gungnir_loop.diff.render import render_scenarios
from gungnir_loop.diff.scenario import load_scenarios

pytestmark = pytest.mark.tier("default")

MANUAL = (Path(__file__).parents[2] / "docs" / "internals" / "diff.md").read_text(encoding="utf-8")


@functools.cache
def shipped():
    return {scenario.name: scenario for scenario in load_scenarios()}


def scenarios_in(folder, text):
    (folder / "mine.yaml").write_text(text, encoding="utf-8")
    return load_scenarios(folder)


@pytest.mark.timeout(900)
def test_every_shipped_scenario_is_the_same_with_prove_absent_and_with_it_loaded(tmp_path):
    """The default run takes every second scenario, with the layer loaded as users have it."""
    scenarios = list(shipped().values())[:: 1 if EVERYTHING else 2]
    stock = record(scenarios, tmp_path / "builtin", "stock")
    failures = []
    for folder, disabled in [("w-prove", ""), *[("without", "prove")] * EVERYTHING]:
        ours = record(scenarios, tmp_path / folder, "gungnir", {"GUNGNIR_DISABLE": disabled})
        comparisons = [compare_recordings(s, stock[s.name], ours[s.name]) for s in scenarios]
        if unequal := [comparison for comparison in comparisons if comparison.outcome != "same"]:
            failures.append(f"GUNGNIR_DISABLE={disabled}\n{render_scenarios(unequal)}")
    assert not failures, "\n".join(failures)


def test_a_contract_shows_that_prove_is_absent_in_one_variant_and_loaded_in_the_other(tmp_path):
    contract = tmp_path / "contract.toml"
    contract.write_text('[[check]]\nfile = "never-written"\n')
    scenario = attrs.evolve(shipped()["plain-answer"], lean=True)

    def played(folder, disabled):
        env = {"GUNGNIR_CONTRACT": str(contract), "GUNGNIR_DISABLE": disabled}
        return record([scenario], tmp_path / folder, "gungnir", env)[scenario.name]

    assert "the host exited early" in played("without", "prove").troubles[0]
    assert any("never-written" in request.news for request in played("w-prove", "").requests[1:])


def test_the_scenario_in_the_manual_runs_and_its_kept_logs_can_be_compared(tmp_path, diff):
    [scenario] = scenarios_in(tmp_path, re.search(r"(?s)```yaml\n(.*?)```", MANUAL)[1])
    kept = tmp_path / "kept é"
    result = diff("--scenarios", tmp_path, "--keep", kept)
    assert result.exit_code == 0, result.output
    assert re.search(
        rf"{scenario.name} +\.\.3\.\.6\.\.\. += \d+ += 2 += \d+ += 0 +same", result.stdout
    )
    assert re.search(r"6 Tools +1 of 1\n7 Cancellation +not covered", result.stdout)
    assert diff(kept / "builtin", kept / "gungnir").exit_code == 0


def test_a_fault_planted_in_the_driver_is_found_by_the_scenario_that_is_about_it(faulty_diff):
    fault = "Agent.prototype.steer = Agent.prototype.followup"

    result = faulty_diff(
        fault, "--scenarios", "--only", "plain-answer", "--only", "steer-during-str*", "--json"
    )

    assert result.returncode == 1
    honest, faulty = json.loads(result.stdout)["scenarios"]
    assert (honest["outcome"], faulty["outcome"]) == ("same", "different")
    assert faulty["aspects"]["logs"]["divergence"]["field"] == "data.target"
    assert faulty["aspects"]["live"]["divergence"]
    assert faulty["stock_problems"] == []
    assert "`expect` item 1 was not seen" in faulty["gungnir_problems"][0]


def test_a_driver_that_does_not_start_is_never_the_same(tmp_path):
    [scenario] = scenarios_in(
        tmp_path,
        """
        - name: no-driver
          duties: [lifecycle]
          lean: true
          patch: [{id: gungnir-loop, disabled: true}, {id: agent-loop, disabled: false}]
          do: [create]
          expect: [agent/created]
        """,
    )
    recording = record([scenario], tmp_path / "run", "gungnir")[scenario.name]
    assert "the driver's row gungnir-loop is not active" in recording.troubles


EQUALLY_BROKEN = {
    "model: [say: A], expect: [step/end, step/start]": "item 2 did not follow the item before it",
    "model: [say: A], expect: [tool/call]": "item 1 was not seen: tool/call",
    "model: [say: A], expect: [turn/end], never: [step/end]": "seen in spite of `never`",
    "model: [say: A, say: B], expect: [turn/end]": "nobody asked for 1 of the replies",
    "model: [], expect: [turn/end]": "asked more often than `model` has replies",
    "model: [say: A], expect: [turn/end], when: [{at: probe/run, do: []}]": "never fired",
    "model: [say: A], expect: [turn/end], when: [{at: step/end, do: [steer: B]}]": "cannot reenter",
    "model: [{say: A, fault: hang}], expect: [turn/end], timeout: 1": "did not end within 1 s",
}


@pytest.mark.tier("all")
def test_a_scenario_whose_moment_never_comes_is_trouble_and_spares_the_next(tmp_path, diff):
    bodies = [*EQUALLY_BROKEN, "model: [say: A], expect: [turn/end]"]
    common = "duties: [stream], lean: true, do: [create, ask: Go]"
    scenarios_in(
        tmp_path, "".join(f"- {{name: s{n}, {common}, {b}}}\n" for n, b in enumerate(bodies))
    )

    result = diff("--scenarios", tmp_path)

    assert result.exit_code == 2
    details = result.stdout.split("\n== ")[1:]
    for detail, message in zip(details, EQUALLY_BROKEN.values(), strict=True):
        assert message in detail.split("Under the gungnir driver")[0]
    assert "1 same, 0 different, 8 in trouble" in result.stdout


def test_each_aspect_notices_a_change_that_the_others_cannot_see(tmp_path):
    scenario = attrs.evolve(shipped()["barrier"], lean=True)
    stock = record([scenario], tmp_path, "stock")[scenario.name]

    def differing(mutate):
        ours = copy.deepcopy(stock)
        mutate(ours)
        comparison = compare_recordings(scenario, stock, ours)
        return {name for name, aspect in comparison.aspects.items() if aspect.divergence}

    def seen(recording, event):
        return next(s for s in recording.timeline if s.event == event)

    def resend(recording):
        request = recording.requests[1]
        raw = request.raw.replace(b"answered call_3", b"answered call_9")
        recording.requests[1] = attrs.evolve(request, raw=raw)

    def go_idle_early(recording):
        last = next(n for n, s in enumerate(recording.timeline) if s.event == "turn/end")
        recording.timeline.insert(last, recording.timeline.pop(last + 1))

    frame = "agent/assistant-stream"
    assert differing(lambda _: None) == set()
    assert differing(lambda r: seen(r, frame).fields["frame"].update(revision=9)) == {"live"}
    assert differing(lambda r: seen(r, "probe/run").fields.pop("initiator")) == {"live"}
    assert differing(go_idle_early) == {"live"}
    assert differing(resend) == {"requests"}
    assert differing(lambda r: seen(r, "host/exit").fields.update(status=1)) == {"exit"}
    assert differing(lambda r: r.logs[0].events[-1]["data"].update(reason={})) == {"logs"}


@pytest.mark.tier("all")
def test_ctrl_c_starts_no_further_host_and_does_not_exit_as_different(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    hold = {"bash": {"description": "Say that the host is up", "command": f"echo > '{gate}'"}}
    common = {"duties": ["tools"], "do": ["create", {"ask": "Go"}], "expect": ["turn/end"]}
    first = common | {"name": "first", "model": [{"calls": [hold]}, {"fault": "hang"}]}
    later = common | {"name": "later", "settings": {"maxParallelToolCalls": 1}}
    scenarios_in(tmp_path, json.dumps([first, later]))
    # A test run in the background hands down an ignored SIGINT, which a terminal would not.
    start = "import signal, gungnir_loop.cli as cli\n"
    start += "signal.signal(signal.SIGINT, signal.default_int_handler); cli.main()"
    command = [sys.executable, "-c", start, "diff", "--scenarios", tmp_path]
    kept = tmp_path / "kept"
    with subprocess.Popen([*command, "--keep", kept], start_new_session=True) as process:
        with gate.open("r+b", buffering=0) as hosts:
            assert hosts.read(1) + hosts.read(1) == b"\n\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130
    assert len(list(kept.glob("*/start-*"))) == 2
