"""Keeps the import paths and names of the first release working. New code uses none of them."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from gungnir_loop.moved.keywords import with_former_names

_PACKAGE = "gungnir_loop."

# By former module: the modules that now have its names, then `former=present` for changed ones.
_MOVED = {
    "cli.doctor": "cli.doctor Finding=Diagnosis",
    "diff.aside": "diff.incidentals",
    "diff.logs": "diff.logs Comparison=LogComparison",
    "diff.verdict": "diff.comparison Verdict=Comparison",
    "driver.facts": "checks",
    "driver.pilot": "driver.mode_selector Pilot=ModeSelector",
    "dsh.files": "files",
    "dsh.locations": "dsh.locations home ORDER_VARIABLE=GIVEN_CONTRACT_VARIABLE",
    "dsh.switchboard": "dsh.dispatcher Switchboard=Dispatcher",
    "plans.baselines": "plans.state.baselines",
    "plans.desk": "plans.open_plan Desk=OpenPlan opened=open_plan",
    "plans.documents": "plans.pages.documents",
    "plans.final_gate": "plans.state.final_gate moved.plans",
    "plans.fold": "plans.state.fold On=PlanEvent",
    "plans.folder": "plans.model.folder",
    "plans.handover": "plans.pages.handover",
    "plans.ignoring": "plans.model.ignoring moved.plans",
    "plans.lock": "plans.mutex",
    "plans.markdown": "plans.pages.markdown",
    "plans.plan": "plans.model.plan",
    "plans.plan_file": "plans.model.plan_file",
    "plans.review_rules": "plans.state.review_rules",
    "plans.rules": "plans.state.rules",
    "plans.running": "plans.running Runner=PlanRun",
    "plans.seals": "moved.plans",
    "plans.sessions": "plans.state.sessions",
    "plans.soundness": "plans.model.soundness",
    "plans.standing": "plans.state.next_step Standing=NextStep standing=next_step",
    "plans.template": "plans.model.template",
    "prove.cautions": "gate.warnings cautions=lock_warnings variable_cautions=variable_warnings",
    "prove.claims": "gate.reasons",
    "prove.contract": "gate.contract.model",
    "prove.contract_file": "gate.contract.file",
    "prove.durations": "gate.contract.durations",
    "prove.gate": "gate.judging gate.session moved.prove",
    "prove.guards": "moved.prove",
    "prove.history": "ledger.history",
    "prove.ignore": "gate.workspace.ignore",
    "prove.kinds": "gate.kinds.answer gate.kinds.command gate.kinds.file gate.kinds.human",
    "prove.ledger": "ledger.store",
    "prove.notices": "gate.feedback",
    "prove.order": "prove.given_contract moved.prove Order=GivenContract",
    "prove.patterns": "gate.contract.patterns",
    "prove.stalls": "ledger.streaks gate.noise",
    "prove.state": "ledger.run_state ledger.run_fold gate.lock On=RunEvent Seal=Lock",
    "prove.tables": "gate.contract.tables",
    "prove.workspace": (
        "gate.workspace.digests gate.workspace.scanning moved.prove Snapshot=Digests"
    ),
    "report.page": "report.run_view",
    "runner.api": "moved.runner",
    "runner.attempt": "runner.task_run dsh.profiles moved.runner",
    "runner.orders": "moved.runner",
}
# By former module and name: its arguments and attributes that were renamed.
_KEYWORDS = {
    "diff.render": {"render_verdicts": {"verdicts": "comparisons"}},
    "plans.decisions": {
        name: {"desk": "opened"}
        for name in ("accept_plan", "archive", "reject_edit", "review_work")
    },
    "plans.running": {"PlanRun": {"desk": "opened"}},
    "plans.state.plan_state": {
        "Breach": {"sealed": "locked"},
        "PlanState": {"seals": "locks"},
        "Progress": {"pardoned": "next_try_is_free"},
        "Try": {"seals": "locks"},
    },
    "prove.cautions": {"cautions": {"seal": "lock"}},
    "prove.history": {"RunState": {"seal": "lock"}},
    "prove.order": {"Order": {"seal": "lock", "reguarded": "with_new_guards"}},
    "prove.run": {"Run.lock": {"order": "given"}, "Run.take": {"order": "given"}},
    "prove.state": {"RunState": {"seal": "lock"}},
    "prove.supervisor": {"RootSupervisor": {"order": "given"}},
    "report.timeline": {"Mark": {"aside": "detail"}},
}


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        former = name.removeprefix(_PACKAGE)
        if former == name or (former not in _MOVED and former not in _KEYWORDS):
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(name, spec.origin or "")
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if self.path:  # it is still there, and has only lost some names
            super().exec_module(module)
        former = self.name.removeprefix(_PACKAGE)
        if former in _MOVED:
            vars(module)["__getattr__"] = self._find
        for path, renamed in _KEYWORDS.get(former, {}).items():
            owner_name, _, name = path.rpartition(".")
            owner = getattr(module, owner_name) if owner_name else module
            setattr(owner, name, with_former_names(getattr(owner, name), renamed))

    def _find(self, name: str) -> Any:
        words = _MOVED[self.name.removeprefix(_PACKAGE)].split()
        renamed = dict(word.split("=") for word in words if "=" in word)
        if name.startswith("__") and (name != "__all__" or self.path):
            raise AttributeError(name)
        modules = [importlib.import_module(_PACKAGE + word) for word in words if "=" not in word]
        found = {key: value for module in modules for key, value in vars(module).items()}
        found |= {former: found[present] for former, present in renamed.items()}
        found["__all__"] = [key for key in found if not key.startswith("_")]
        if name not in found:
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        return found[name]


def serve_former_paths() -> None:
    sys.meta_path.insert(0, _Finder())
