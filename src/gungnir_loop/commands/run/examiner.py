"""What an examiner is asked, and the contract that it works under."""

import math

import attrs

from gungnir_loop.contract.model import TESTS, Contract

_ASKED = """\
You are the examiner. Someone else is doing the task below, in a copy of this project that you \
cannot see. Write the tests that will show whether they did it right.

- Write tests only, and leave the task itself undone. Only your test files are taken.
- Put them in new files, where {commands} will run them, and change no file that exists. Make \
each test short and self-contained, with its input written out in it.
- Begin each test's name with one of three words, as in `test_stated_empty_input`:
  - `stated`: the task says so. Its own example comes first. These matter most.
  - `kept`: nearby behaviour that works now, and that a lazy fix would break.
  - `implied`: the same cause as in the task, reached by an input of another shape.
- Test through interfaces that exist already, or that the task names. Invent no name.
- Every right solution must pass. Compare values and not printed text, unless the text is what \
the task requires.
- Run your tests. A `kept` test must pass now, so its file may import nothing that is yet to be \
written. The others should fail, and for the reason that the task gives.

The task:

{task}"""


def request_for(task: str, contract: Contract) -> str:
    """Write the examiner's brief. `judge/exam.py` reads the three names that it asks for."""
    commands = " or ".join(check.description for check in contract.checks if check.kind == TESTS)
    return _ASKED.format(commands=commands, task=task)


def contract_for(contract: Contract) -> Contract:
    """Return the examiner's contract: the worker's sandbox, no checks and half of each limit."""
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
