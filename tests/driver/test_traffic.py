"""What crosses between host and sidecar, and what must come through whole."""

import json

from support.probe_tool import add_probes, probe
from support.python_plugin import install_plugins
from support.sessions import results, text_of, whole_logs

from gungnir_loop.testing import Reply, say

STEPS = 30
LONE = "high \ud83d, low \udc00, line \u2028 break"
WIRETAP = """
    import json, os
    from gungnir_loop.host import channel

    class Tap:
        def loads(self, line):
            return self.note("in", json.loads(line))

        def dumps(self, message, **options):
            return json.dumps(self.note("out", message), **options)

        def note(self, way, message):
            with open(os.environ["WIRETAP"], "a") as file:
                print(json.dumps([way, message]), file=file)
            return message

    channel.json = Tap()
"""


def tap(host):
    """Returns a reader of the channel's messages, less the heartbeat and Python's answers."""
    install_plugins(host, wiretap=WIRETAP)
    file = host.root / "wiretap.jsonl"
    host.env["WIRETAP"] = str(file)

    def read():
        lines = [json.loads(line) for line in file.read_text().splitlines()]
        beats = [("in", "ping"), ("out", None)]
        return [message for way, message in lines if (way, message.get("method")) not in beats]

    return read


def test_a_step_with_one_call_takes_at_most_three_round_trips_however_long_the_history(host, model):
    add_probes(host)
    read = tap(host)
    model.script(*[probe(text=f"result {n} ", times=500) for n in range(STEPS)], say("Done"))
    assert host.headless("Go").returncode == 0

    steps = [[]]
    for message in read():
        if '"op": "openStep"' in json.dumps(message):
            steps.append([])
        steps[-1].append(message)
    with_a_call = steps[1 : 1 + STEPS]
    assert len(with_a_call) == STEPS
    trips = [sum({"id", "method"} <= message.keys() for message in step) for step in with_a_call]
    assert 1 <= min(trips) <= max(trips) <= 3
    # Numbers aside, which only gain digits. The first step also logs the prompt and header.
    digits = str.maketrans("", "", "0123456789")
    assert len({len(json.dumps(step).translate(digits)) for step in with_a_call[1:]}) == 1
    assert len(model.requests[-1].raw) > len(model.requests[0].raw) + 100_000


def test_lone_surrogates_pass_through_python_unharmed(host, model):
    add_probes(host)
    read = tap(host)
    model.script(Reply(reasoning=LONE) + probe(text=LONE), say(LONE))
    assert host.headless("Go").returncode == 0
    [log] = whole_logs(host).values()
    assert results(log) == [LONE]
    assert text_of(log.data("assistant/message")[-1]["message"]) == LONE
    assert any(json.dumps(LONE) in json.dumps(message) for message in read())


def test_a_20_mb_result_reaches_log_and_model_whole_and_never_crosses_the_channel(host, model):
    add_probes(host)
    read = tap(host)
    # The host would otherwise shorten it, under any driver.
    host.patch(*({"id": row, "disabled": True} for row in ("spill-policy", "compaction-basic")))
    line, times = "0123456789 é 😀 \n", 1_000_000
    assert len(line.encode()) * times == 20_000_000
    model.script(probe(text=line, times=times), say("Done"))
    assert host.headless("Go").returncode == 0
    [log] = whole_logs(host).values()
    intact = [text == line * times for text in (*results(log), model.requests[-1].news)]
    assert intact == [True, True]
    assert len(json.dumps(read())) < 50_000
