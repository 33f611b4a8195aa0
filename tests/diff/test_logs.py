"""`gungnir diff LOG LOG` on logs of the real host, and on mutations of them."""

import copy
import json
import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gungnir_loop.diff.logs import compare_paths


@pytest.fixture
def log(real_logs):
    return real_logs[0]


@pytest.fixture
def events(log):
    return copy.deepcopy(log.events)


@pytest.fixture
def against(log, save, tmp_path, diff):
    """Diff the stock log with these events."""

    def run(events, *options):
        return diff(log.path, save(tmp_path / "mutant.jsonl", log.header, events), *options)

    return run


def find(events, kind, text=""):
    return next(e for e in events if e["type"] == kind and text in json.dumps(e))


def renumber(events):
    """Make an edited list a well-numbered log again, so that only the edit can be found."""
    seqs = {event["seq"]: index for index, event in enumerate(events)}
    return [
        event
        | {"seq": index}
        | {
            key: [seqs.get(seq, 0) for seq in event[key]]
            for key in event.keys() & {"sourceEventSeqs"}
        }
        for index, event in enumerate(events)
    ]


def move(events, moved, before):
    events.remove(moved)
    events.insert(events.index(before), moved)
    return renumber(events)


def test_the_two_drivers_write_the_same_log_in_different_folders(real_logs, diff):
    stock, ours = real_logs
    assert stock.path.suffix == ".zstd"
    assert stock.header["id"] != ours.header["id"]
    assert "dsh-s" in json.dumps(stock.events), "long output names a spill file"
    result = diff(stock.path, ours.path)
    assert (result.exit_code, result.output) == (
        0,
        f"same: {len(stock.events)} events in 1 session\n",
    )


def test_a_session_folder_or_a_whole_home_stands_for_its_logs(real_logs, diff):
    stock, ours = real_logs
    assert diff(stock.path.parent, ours.path.parents[3]).exit_code == 0


def test_a_plain_copy_equals_the_zstd_log_even_with_a_bom_and_crlf(log, save, tmp_path, diff):
    plain = save(tmp_path / "é b.jsonl", log.header, log.events)
    assert diff(log.path, plain).exit_code == 0
    plain.write_bytes(b"\xef\xbb\xbf" + plain.read_bytes().replace(b"\n", b"\r\n"))
    assert diff(log.path, plain).exit_code == 0


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def test_a_change_to_any_value_but_a_clock_is_found(log, save, tmp_path):
    # Without the long texts each comparison is quick enough to try every value.
    text = re.sub(
        r'"(?:[^"\\]|\\.)*"',
        lambda s: s[0] if len(s[0]) < 200 else '"long"',
        json.dumps(log.events),
    )
    events = json.loads(text)
    del find(events, "request/header")["data"]["header"]["tools"][1:]
    original = save(tmp_path / "original.jsonl", log.header, events)
    missed, tried = set(), set()
    for path, value in list(leaves(events)):
        shape = (events[path[0]]["type"], *(key for key in path if isinstance(key, str)))
        if shape in tried:
            continue
        tried.add(shape)
        holder = events
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = value + "x" if isinstance(value, str) else (value or 0) + 1
        mutant = save(tmp_path / "mutant.jsonl", log.header, events)
        holder[path[-1]] = value
        if compare_paths(original, mutant).outcome != "different":
            missed.add(shape[-1])
    assert len(tried) > 200
    assert missed == {"time", "time0", "delayMs", "startedAt", "finishedAt"}


def test_dropping_or_doubling_any_event_is_found(log, save, tmp_path):
    for index, event in enumerate(log.events):
        for edit in [], [event, event]:
            events = renumber([*log.events[:index], *edit, *log.events[index + 1 :]])
            mutant = save(tmp_path / "mutant.jsonl", log.header, events)
            assert compare_paths(log.path, mutant).outcome == "different", event["type"]


def test_swapping_neighbours_is_found_unless_a_parallel_call_passes_a_result(log, save, tmp_path):
    reads = {data["callId"] for data in log.data("tool/call") if data["name"] == "read"}
    for index in range(len(log.events) - 1):
        events = list(log.events)
        events[index : index + 2] = one, other = events[index + 1], events[index]
        calls = {
            e["data"].get("callId") or e["data"].get("message", {}).get("toolCallId")
            for e in (one, other)
        }
        legal = one["type"] != other["type"] and len(calls) == 2 and calls <= reads
        mutant = save(tmp_path / "mutant.jsonl", log.header, renumber(events))
        outcome = compare_paths(log.path, mutant).outcome
        assert outcome == ("same" if legal else "different"), (index, one["type"], other["type"])


@given(st.permutations(["call"] * 3 + ["result"] * 3))
def test_parallel_reads_may_interleave_in_any_way_that_answers_no_call_early(
    real_logs, save, tmp_path_factory, order
):
    log = real_logs[0]
    start = log.events.index(find(log.events, "tool/call", "call_2"))
    batch = log.events[start : start + 6]
    queues = {kind: iter([e for e in batch if e["type"] == f"tool/{kind}"]) for kind in order}
    events = [
        *log.events[:start],
        *(next(queues[kind]) for kind in order),
        *log.events[start + 6 :],
    ]
    mutant = save(tmp_path_factory.getbasetemp() / "shuffled.jsonl", log.header, renumber(events))
    legal = all(order[:n].count("call") >= order[:n].count("result") for n in range(6))
    assert compare_paths(log.path, mutant).outcome == ("same" if legal else "different")


def test_exclusive_calls_that_overlap_on_one_side_are_a_difference(events, against):
    early = find(events, "tool/call", "call_6")
    result = against(move(events, early, before=find(events, "tool/result", "call_5")), "--json")
    report = json.loads(result.output)
    assert (result.exit_code, report["right"]["violations"]) == (1, [])
    assert report["divergence"]["right"]["at"].endswith("tool/call call_6")


def test_a_third_party_tool_counts_as_parallel_once_both_logs_overlap_it(log, save, tmp_path):
    def interleaved(name, order):
        events = json.loads(json.dumps(log.events).replace('"name": "read"', '"name": "lookup"'))
        start = events.index(find(events, "tool/call", "call_2"))
        batch = sorted(events[start : start + 6], key=lambda event: event["type"])
        events[start : start + 6] = [batch[index] for index in order]
        return save(tmp_path / name, log.header, renumber(events))

    pooled = interleaved("pooled", [0, 1, 2, 3, 4, 5])
    assert compare_paths(pooled, interleaved("rolling", [0, 1, 3, 2, 4, 5])).outcome == "same"
    assert compare_paths(pooled, interleaved("serial", [0, 3, 1, 4, 2, 5])).outcome == "different"


def test_an_id_may_change_everywhere_but_not_in_one_place(events, against):
    message = find(events, "user/message")["data"]
    old, message["id"] = message["id"], str(uuid.uuid4())
    assert "at data.id" in against(events).output
    assert against(json.loads(json.dumps(events).replace(old, message["id"]))).exit_code == 0


def test_two_messages_may_not_share_an_id(events, against):
    first, second = [event["data"] for event in events if event["type"] == "user/message"]
    second["id"] = first["id"]
    assert against(events).exit_code == 1


def test_a_uuid_that_the_user_typed_is_content(events, against):
    edited = json.loads(json.dumps(events).replace("426614174000", "426614174999"))
    assert against(edited).exit_code == 1


def test_true_is_not_one_and_null_is_not_absence(events, against):
    find(events, "turn/start")["data"]["turn"] = True
    assert against(events).exit_code == 1
    find(events, "turn/start")["data"] = {"turn": 1, "more": None}
    assert "(absent)" in against(events).output


def test_a_range_of_cited_events_equals_its_members(log, events, save, tmp_path):
    def citing(name, seqs):
        find(events, "assistant/message")["sourceEventSeqs"] = seqs
        return save(tmp_path / name, log.header, events)

    assert compare_paths(citing("a", [[7, 9]]), citing("b", [7, 8, 9])).outcome == "same"
    assert compare_paths(citing("a", [[7, 9]]), citing("b", [7, 9])).outcome == "different"


def test_the_first_divergence_is_shown_in_context_with_control_characters_spelt_out(
    events, against
):
    result = find(events, "tool/result", "call_2")
    result["data"]["message"]["content"][0]["text"] += "\x9b31m\ud800"
    find(events, "turn/end")["data"]["reason"]["kind"] = "blocked"
    shown = against(events).output
    assert "at data.message.content[0].text:" in shown
    assert f"> seq {result['seq']} tool/result call_2" in shown
    assert "tool/call call_4" in shown
    assert r"\x9b31m\ud800" in shown
    assert "blocked" not in shown


def test_json_gives_the_field_and_both_values(events, against):
    find(events, "turn/end")["data"]["reason"]["kind"] = "blocked"
    report = json.loads(against(events, "--json").output)
    divergence = report["divergence"]
    assert (report["outcome"], divergence["field"]) == ("different", "data.reason.kind")
    assert (divergence["left"]["value"], divergence["right"]["value"]) == (
        '"completed"',
        '"blocked"',
    )


def without(kind, text=""):
    return lambda events: renumber([e for e in events if e is not find(events, kind, text)])


def citing_another_call(events):
    find(events, "tool/result", "call_3")["sourceEventSeqs"][0] -= 1
    return events


def answering_backwards(events):
    return move(
        events, find(events, "tool/result", "call_3"), find(events, "tool/result", "call_2")
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (without("turn/end"), "the log ends with turn 1 still open"),
        (without("step/end"), "step/start comes with step 1 still open"),
        (without("turn/start"), "is in turn 1, which is not open"),
        (without("step/start"), "is in turn 1, step 1, which is not open"),
        (without("tool/result", "call_6"), "step/end comes with call call_6 unanswered"),
        (without("tool/call", "call_2"), "starts call_3, which is not the model's next call"),
        (without("assistant/message"), "starts call_1, which is not the model's next call"),
        (citing_another_call, "does not cite the tool/call of call_3"),
        (answering_backwards, "answers call_3 out of the model's order"),
        (lambda events: events[:1] + events[2:], "comes where seq 1 is due"),
        (lambda events: [e | {"data": {}} for e in events], "lacks the payload that its type has"),
    ],
)
def test_two_equal_logs_that_break_a_rule_are_trouble(
    fault, message, log, events, save, tmp_path, diff
):
    broken = save(tmp_path / "broken.jsonl", log.header, fault(events))
    result = diff(broken, broken)
    assert result.exit_code == 2
    assert result.output.startswith("equal but broken")
    assert message in result.output


def test_a_home_with_one_more_session_differs(log, save, tmp_path, diff):
    save(tmp_path / "a" / "session.v4.jsonl", log.header, log.events)
    save(tmp_path / "a" / "session.v3.jsonl", log.header | {"version": 3}, [])
    assert diff(log.path, tmp_path).exit_code == 0
    later = log.header | {"id": "later", "createdAt": log.header["createdAt"] + 1}
    save(tmp_path / "b" / "session.v4.jsonl", later, [])
    result = diff(log.path, tmp_path)
    assert result.exit_code == 1
    assert "> later header" in result.output


HEADER = b'{"type": "session", "version": 4, "id": "s"}\n'


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda zstd: zstd[:-5], "is torn: its last zstd frame is cut short"),
        (lambda zstd: zstd + b"rubbish!", "is damaged near byte"),
        (lambda _: HEADER + b'{"type": "turn/st', "is torn: its last line is cut short (line 2)"),
        (lambda _: HEADER + b'{"type": 1, "seq": 0, "data": {}}', "holds no session event"),
        (lambda _: HEADER.replace(b"4", b"3"), "has session format 3"),
        (lambda _: b"name,age\n", "its first line is no session header"),
        (lambda _: b"\x89PNG\r\n", "neither zstd nor UTF-8"),
        (lambda _: b"", "is empty"),
    ],
)
def test_a_torn_or_foreign_file_is_trouble_with_its_cause(spoil, cause, log, tmp_path, diff):
    spoilt = tmp_path / "spoilt"
    spoilt.write_bytes(spoil(log.path.read_bytes()))
    result = diff(log.path, spoilt)
    assert (result.exit_code, result.stdout) == (2, "")
    assert str(spoilt) in result.stderr
    assert cause in result.stderr


def test_missing_logs_and_wrong_arguments_are_trouble(tmp_path, diff):
    for arguments, cause in [
        ([tmp_path / "none", tmp_path], "No such file"),
        ([tmp_path, tmp_path], "holds no session log"),
        ([tmp_path], "give two logs"),
        (["--scenarios", tmp_path, tmp_path], "give two logs"),
    ]:
        result = diff(*arguments)
        assert result.exit_code == 2
        assert cause in result.stderr
