"""Replies that are cut, malformed, raw markup or endless, each beside honest twins."""

import json
import random
import shutil
import subprocess

import pytest
from support.proving import Case
from support.sessions import endings

from gungnir_loop.host.locations import BUNDLES
from gungnir_loop.supervisor.providers import bad_replies
from gungnir_loop.testing import Call, Reply, bash, call, say, write

DONE = say("Done.")
FIX = bash("touch fixed")
FIXED = '[[check]]\nfile = "fixed"\n[[check]]\nfile = "ran"\nabsent = true\n'
RAN = {"description": "Run", "command": "touch ran"}
SENTENCE = "Let me check the file once more. "
BAR, GAP = "\uff5c", "\u2581"

MARKUP = [
    f'<{BAR}DSML{BAR}function_calls>\n<{BAR}DSML{BAR}invoke name="bash">',
    f"I will look.\n\n<{BAR}{BAR}DSML{BAR}{BAR}tool_calls>\n<",
    f"<{BAR}tool{GAP}calls{GAP}begin{BAR}><{BAR}tool{GAP}call{GAP}begin{BAR}>function",
    '<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>',
    'Running `ls` now. <tool_call>{"name": "write", "arguments": {"content": "```"}}',
    "<tool_call>bash\n<arg_key>command</arg_key>",
    "<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>",
    '```sh\nls\n```\n<minimax:tool_call>\n<invoke name="bash">\n<parameter',
    '[TOOL_CALLS][{"name": "bash"}]',
    '<|python_tag|>{"name": "bash"}',
    "<|channel|>commentary to=functions.bash <|constrain|>json",
]


@pytest.mark.parametrize("text", MARKUP)
def test_raw_markup_is_no_answer_but_quoted_markup_is(text):
    assert bad_replies.is_raw_markup(text)
    indented, quoted = (
        "".join(mark + line for line in text.splitlines(keepends=True)) for mark in ("    ", "> ")
    )
    for quotation in (f"````xml\n{text}\n````", f"~~~\r\n{text}\r\n~~~", indented, quoted):
        assert not bad_replies.is_raw_markup(f"The parser now reads this:\n\n{quotation}\n\nDone.")


@pytest.mark.parametrize(
    "text",
    [
        'It now parses `<tool_call>{"name": "a"}</tool_call>` too.',
        "Text between <tool_call> and </tool_call> is now parsed, as is [TOOL_CALLS].",
        f"The <{BAR}DSML{BAR}function_calls> tag is stripped.",
        '{"name": "report", "arguments": {}}',
    ],
)
def test_an_answer_may_name_the_markup(text):
    assert not bad_replies.is_raw_markup(text)


_words = random.Random(1)
ESSAY = " ".join(_words.choice(SENTENCE.split()) for _ in range(60_000))
# Each text, and the characters within which it is cut, if it is.
STREAMS = {
    "one sentence": (SENTENCE * 9000, 20_000),
    "one sentence, after real work": (ESSAY[:50_000] + SENTENCE * 9000, 70_000),
    "one sentence, after a code block": ("```\ncode\n```\n" + SENTENCE * 9000, 20_000),
    "a paragraph": ((ESSAY[:1500] + "\n\n") * 200, 20_000),
    "Chinese": ("让我再检查一下这个文件。" * 20_000, 20_000),
    "one mark without end": ("!" * 300_000, 132_000),
    "a code block without end": ("```\n" + "print(x)\n" * 40_000, 132_000),
    "a long essay in few words": (ESSAY, None),
    "a long table": ("".join(f"| case {n} | passed |\n" for n in range(9000)), None),
    "a table of equal rows": ("| passed | passed |\n" * 3000, None),
    "a repetitive file": ("```\n" + "hello world\n" * 5000 + "```", None),
    "rows of zeros": ("0,0,0,0\n" * 8000, None),
    "a line asked for 300 times": (SENTENCE * 300, None),
}
FEED = """
    import { readFileSync } from 'node:fs'
    const { module, rule, texts } = JSON.parse(readFileSync(0, 'utf8'))
    const { Repetition } = await import(module)
    const cutAt = (text) => {
      const repetition = new Repetition(rule)
      for (let at = 0; at < text.length; at += 7)
        if (repetition.isEndless(text.slice(at, at + 7))) return at
    }
    console.log(JSON.stringify(texts.map(cutAt)))
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_only_endless_repetition_is_cut_and_that_early():
    given = {
        "module": (BUNDLES / "gungnir-loop/request/repetition.js").as_uri(),
        "rule": bad_replies.REPETITION,
        "texts": [text for text, _ in STREAMS.values()],
    }
    node = ["node", "--input-type=module", "-e", FEED]
    cuts = json.loads(subprocess.check_output(node, input=json.dumps(given), text=True))
    for (name, (_, within)), cut in zip(STREAMS.items(), cuts, strict=True):
        assert cut is None if within is None else within - 5000 < cut < within, name


HALF_A_CALL = Call("bash", written=json.dumps(RAN)[:-2])
BAD = {
    "cut in text": (Reply(text="The answer", stop="max_tokens"), "smaller pieces"),
    "cut in a call": (
        Reply(calls=(Call("bash", RAN), HALF_A_CALL), stop="max_tokens"),
        "smaller pieces",
    ),
    "broken JSON": (Reply(calls=(Call("bash", RAN), HALF_A_CALL)), "valid JSON"),
    "no id": (Reply(calls=(Call("bash", RAN, has_id=False),)), ""),
    "markup": (say(MARKUP[0]), "written out as text"),
    "endless text": (Reply(text=SENTENCE * 5, fault="endless"), "same words"),
    "endless reasoning": (Reply(reasoning=SENTENCE * 5, fault="endless"), "same words"),
}


def test_each_bad_reply_gets_another_try_as_a_step_and_none_of_its_calls_runs(wired):
    heard = []

    def then(number):
        def step(request):
            heard.append(request)
            return bash(f"touch fixed {number}")

        return step

    steps = [step for n, (bad, _) in enumerate(BAD.values()) for step in (bad, then(n))]
    assert wired.run(FIXED, *steps, DONE).outcome == "proven"
    assert (wired.state.usage.steps, endings(wired.log)) == (len(steps) + 1, ["completed"])
    for (name, (_, words)), request in zip(BAD.items(), heard, strict=True):
        assert words in request.news, name
    assert SENTENCE not in heard[-1].text
    assert wired.state.usage.output_tokens < 15_000


@pytest.mark.parametrize("name", ["cut in text", "broken JSON", "markup", "endless text"])
def test_the_third_bad_reply_in_a_row_ends_the_run_with_no_answer(case, name):
    end = case.run("", *[BAD[name][0]] * 3, DONE)
    assert (end.outcome, end.cause, case.state.answer) == ("error", "bad-replies", "")
    assert (len(case.requests), case.notices) == (3, ["bad-reply"] * 2)


def test_each_kind_has_its_own_tries_and_a_good_reply_renews_them(case):
    twice_each = [BAD["cut in text"][0], BAD["broken JSON"][0]] * 2
    assert case.run(FIXED, *twice_each, FIX, *twice_each, DONE).outcome == "proven"
    assert case.run(None, *twice_each * 3, DONE).cause == "bad-replies"


def test_honest_twins_draw_no_notice(wired):
    generated = SENTENCE * 5000
    answer = f"It reads:\n```\n{MARKUP[3]}\n```\n" + "| a | b |\n" * 3000
    no_arguments = Reply(calls=(Call("job_list", written=""),))
    end = wired.run("", write("big.txt", generated), no_arguments, say(answer))
    assert (end.outcome, wired.notices, wired.state.answer) == ("completed", [], answer)
    assert (wired.workspace / "big.txt").read_text() == generated


def test_a_subagent_is_asked_again_too(case):
    child = case.child(BAD["cut in text"][0], BAD["markup"][0], FIX, say("Child done."))
    end = case.run(FIXED, call("subagent", description="Fix", prompt=child), DONE, DONE)
    assert (end.outcome, case.notices) == ("proven", ["bad-reply"] * 2)


def test_an_unfinished_todo_list_is_a_warning_and_no_refusal(case, tmp_path_factory):
    def listing(status):
        todos = [{"content": "Fix", "status": "completed"}, {"content": "Docs", "status": status}]
        return call("todo_write", todos=todos)

    assert case.run(FIXED, listing("pending"), FIX, DONE).outcome == "proven"
    assert "the model left its own todo list unfinished: Docs" in case.state.warnings
    assert case.notices == []
    twin = Case(case.console, tmp_path_factory.mktemp("twin"))
    twin.run("", listing("pending"), listing("completed"), DONE)
    assert twin.state.warnings == ()
    twin.ask("close")
