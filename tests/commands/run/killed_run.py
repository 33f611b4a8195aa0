"""`python killed_run.py WHEN WHICH ARGUMENTS...`: gungnir, sent SIGKILL at one exact point.

It prints the ids of the hosts that it starts.
"""

import itertools
import os
import signal
import sys

from gungnir_loop.cli import main
from gungnir_loop.host.launch import HostProcess
from gungnir_loop.ledger.store import Ledger

when, which, *arguments = sys.argv[1:]
append, messages = Ledger.append, HostProcess.messages
stored, hosts, file_operations = [], itertools.count(1), itertools.count(1)


def die_if(condition):
    if condition:
        os.kill(os.getpid(), signal.SIGKILL)


def append_then_die(self, stream, seq, event):
    die_if((when, which) == ("storing", event.type.removeprefix("gungnir/")))
    append(self, stream, seq, event)
    stored.append(event.type.removeprefix("gungnir/"))
    die_if((when, which) == ("stored", stored[-1]))


def die_before_hearing(self, *patience):
    print(self._process.pid, flush=True)
    is_due = when == ("heard", "heard again")[next(hosts) > 1]
    die_if(is_due and which == "boot")
    for message in messages(self, *patience):
        die_if(is_due and which == message["type"])
        yield message


def die_in_the_landing(event, _):
    if when == "landing" and stored[-1:] == ["landing"] and event == "os.rename":
        die_if(next(file_operations) == int(which))


Ledger.append, HostProcess.messages = append_then_die, die_before_hearing
sys.addaudithook(die_in_the_landing)
main(arguments)
