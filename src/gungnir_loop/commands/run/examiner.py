"""What an examiner is asked, and the contract that it works under."""

import math

import attrs

from gungnir_loop.contract.model import TESTS, Contract

_ASKED = """\
You are the examiner. Someone else is doing the task below, in a copy of this project that you \
cannot see. Write the tests that will show whether they did it right.

- Write tests only, and leave the task itself undone. Only your test files are taken.
- Test through interfaces that exist already, or that the task names. Invent no name.
- Assert only what the task asks for, so that every right solution passes.
- Use inputs beyond the task's own examples, and the edge cases that a hasty solution would miss.
- Put each case in a new test of its own, where {commands} will run it. Keep the old tests.
- A test of the new behaviour should fail now. Run yours, to see that they fail for that reason.

The task:

{task}"""


def request_for(task: str, contract: Contract) -> str:
    commands = " or ".join(check.description for check in contract.checks if check.kind == TESTS)
    return _ASKED.format(commands=commands, task=task)


def contract_for(contract: Contract) -> Contract:
    """The worker's sandbox, with nothing to prove. It leaves the worker half of each limit."""
    whole = contract.limits
    limits = attrs.evolve(
        whole,
        steps=math.ceil(whole.steps / 2),
        tokens=whole.tokens and math.ceil(whole.tokens / 2),
        time=whole.time and whole.time / 2,
        cost=whole.cost and whole.cost / 2,
    )
    return attrs.evolve(
        contract, goal=None, checks=(), protect=(), scope=None, source=None, limits=limits
    )
