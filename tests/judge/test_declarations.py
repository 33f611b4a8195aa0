"""The three lines that are read in an answer, and the prose that is not taken for them."""

import pytest

from gungnir_loop.judge.declarations import Declaration, declarations_in

CHANGED, UNTESTED, BLOCKED = Declaration


@pytest.mark.parametrize(
    ("answer", "declared"),
    [
        ("Done.\n\nChanged tests: the message is new.", {CHANGED: "the message is new."}),
        ("Done.\r\n\r\n**no new test:** a `rename`\r\n", {UNTESTED: "a `rename`"}),
        ("Done.\n- **Changed test**: `a`\n- _No new tests:_ b", {CHANGED: "`a`", UNTESTED: "b"}),
        ("## CHANGED TESTS:\n\n- a\n- b\n\nAnything else?", {CHANGED: "- a - b"}),
        ("I tried.\n\n> `Blocked:` no network\nat all", {BLOCKED: "no network at all"}),
        ("Blocked: no key.\n\nSet it, and ask again.", {BLOCKED: "no key."}),
        ("I tried:\n- one\nBlocked: no key\n\nNo new test: x", {BLOCKED: "no key", UNTESTED: "x"}),
        ("Blocked:", {BLOCKED: "no reason was given"}),
        ("Done.\nChanged tests: none\nBlocked: No.\nBye", {}),
        ("The rules are now:\n- Allowed: 80\n- Blocked: 22", {}),
        ("It logs:\n```\nBlocked: 10.0.0.1\n```", {}),
        ("The states:\n\nBlocked: it waits\n\nAll are tested.", {}),
        ("Nothing is blocked: all went well. Blocked requests: 3", {}),
        ('{\n"Blocked": true\n}', {}),
    ],
)
def test_what_an_answer_declares(answer, declared):
    assert declarations_in(answer) == declared
