"""`python killed_plan.py KIND WHICH ARGUMENTS...`: gungnir, sent SIGKILL at one exact point.

Polling from outside would miss points that last microseconds, such as the middle of a write.
"""

import itertools
import os
import signal
import sys

import gungnir_loop.cli.plan  # noqa: F401  (imported now, so that its files are not counted)
from gungnir_loop.cli import main
from gungnir_loop.host.launch import HostProcess
from gungnir_loop.ledger.store import Ledger

kind, which, *arguments = sys.argv[1:]
counter = itertools.count(1)
append, messages = Ledger.append, HostProcess.messages


def die_if(condition):
    if condition:
        os.kill(os.getpid(), signal.SIGKILL)


def audit(event, _):
    """Before the Nth system call of this kind, or at the latest before a host is started."""
    die_if(event == "subprocess.Popen" or (event == kind and next(counter) == int(which)))


def append_then_die(self, stream, seq, event):
    append(self, stream, seq, event)
    die_if(event.type.endswith(which))


def die_before_hearing(self, *patience):
    die_if(which == "boot")
    for message in messages(self, *patience):
        die_if(which in (message["type"], message.get("to")))
        yield message


if kind == "stored":
    Ledger.append = append_then_die
elif kind == "heard":
    HostProcess.messages = die_before_hearing
else:
    sys.addaudithook(audit)
main(arguments)
