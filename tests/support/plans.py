"""A plan in a scratch workspace, the commands on it, and tries recorded with no host."""

import contextlib
import json
import sys
import textwrap

from support.quick_boot import invoke

from gungnir_loop import plans
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.model.plan_file import parse_plan, read_text
from gungnir_loop.plans.open_plan import check_kinds, open_plan
from gungnir_loop.plans.state import events, final_gate, rules
from gungnir_loop.plans.state.plan_state import TryResult
from gungnir_loop.results import Usage, Verdict

KINDS = check_kinds({})
ONE_CLAIM = "retries = 0\nlimits = {refusals = 0}"
ACCEPT = ("--cause", "The change is mine", "--accept-changes")
SUITE = """run = 'echo "<suite>$(cat cases)</suite>" > out.xml'\njunit = "out.xml" """


def failures(report):
    return {each["name"]: each["summary"] for each in report["checks"] if each["status"] == "fail"}


def stage(name, *lines, check=None):
    """A stage that is done once the file `notes/NAME` exists."""
    check = check or f'file = "notes/{name}"'
    return "\n".join(["[[stage]]", f'id = "{name}"', *lines, "[[stage.check]]", check, ""])


def research(name, *lines, **more):
    return stage(name, 'kind = "research"', *lines, **more)


class Project:
    def __init__(self, host, name="move"):
        self.host = host
        self.name = name
        self.root = host.workspace
        self.folder = self.root / "docs/changes" / name

    def plan(self, *parts):
        text = "\n".join(['version = 2\ngoal = "Move the board"', *map(textwrap.dedent, parts)])
        self.put(f"docs/changes/{self.name}/plan.toml", text)
        return self

    def put(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text, encoding="utf-8")

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def edit(self, old, new):
        assert old in self.read("plan.toml")
        (self.folder / "plan.toml").write_text(self.read("plan.toml").replace(old, new), "utf-8")

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def do(self, verb, *arguments, exits=0):
        """`gungnir plan VERB ID`, in this process, which saves the start of an interpreter."""
        result = invoke(self.host, "plan", verb, self.name, *arguments)
        assert result.exit_code == exits, result.output
        return result

    def command(self, verb, *arguments):
        return [sys.executable, "-P", "-m", "gungnir_loop", "plan", verb, self.name, *arguments]

    def json(self, verb, *arguments, exits=0):
        return json.loads(self.do(verb, "--json", *arguments, exits=exits).stdout)

    def review(self, stage, result, *arguments, exits=0):
        scope = ["--stage", stage] if stage else []
        return self.do("review", *scope, "--result", result, *arguments, exits=exits)

    def statuses(self):
        return {each["id"]: each["status"] for each in self.json("status")["stages"]}

    @property
    def state(self):
        with Ledger(self.host.home) as ledger:
            return plans.load(ledger, self.root, self.name)

    @contextlib.contextmanager
    def opened(self):
        folder = Folder(self.root, self.name)
        with open_plan(folder, self.host.home, KINDS) as opened:
            if opened.state.locked is None:
                text = read_text(folder)
                plan = parse_plan(text, folder, KINDS)
                protected = opened.locks().for_plan(plan, afresh=True)
                where = {"id": self.name, "workspace": str(self.root)}
                opened.record(events.Locked(**where, plan=plan, text=text, protected=protected))
            yield opened
            opened.write_files()

    def recorded(self, *results, answer="An answer"):
        """Tries of the stages that come next, as sessions with these results would leave them."""
        with self.opened() as opened:
            for result in results:
                next_stage = rules.next_stage(opened.state)
                changed = opened.locks().for_try(next_stage).changed
                opened.record(events.TryBegun(stage=next_stage.id, locks=changed, options=[]))
                opened.record(events.TrySession(session=f"session-{len(opened.state.tries)}"))
                status = "pass" if result == "passed" else "fail"
                opened.record(settlement(next_stage, result, status, answer))
        return self

    def rechecked(self, **statuses):
        """A rerun in which each stage's checks pass, have the status named, or (None) are lost."""
        with self.opened() as opened:
            stages = final_gate.stages_to_check(opened.state, None)
            checks = tuple(
                Verdict(name=check.name, kind=check.kind, status=status)
                for check in final_gate.contract(opened.state, stages).checks
                if (status := statuses.get(check.name.partition(":")[0], "pass"))
            )
            gate, verdicts = final_gate.judge(opened.state, stages, checks, whole=True)
            opened.record(events.Verified(gate=gate, verdicts=verdicts))
        return gate


def settlement(stage, result, status, answer=""):
    names = stage.contract.verdict_names
    verdicts = tuple(Verdict(name=name, kind="file", status=status) for name in names)
    return events.TrySettled(
        TryResult(result), f"it {result}", answer, verdicts, Usage(steps=2), heartbeat=1
    )
