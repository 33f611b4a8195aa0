"""Plays scenarios in the real host, with as few starts of it as they allow."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from gungnir_loop.diff.comparison import Comparison, compare_recordings
from gungnir_loop.diff.recording import ObservedEvent, Recording
from gungnir_loop.diff.scenario import HostRun, Scenario, name_and_argument
from gungnir_loop.errors import UsageError
from gungnir_loop.host import overlays, profiles
from gungnir_loop.host.builds import HostBuild
from gungnir_loop.host.locations import host_command
from gungnir_loop.host.session_log import find_logs, read_log
from gungnir_loop.testing import RealHost, Request, ScriptedModel
from gungnir_loop.testing.real_host import DriverName
from gungnir_loop.text import one_line

_PLUGIN = "dsh-gungnir-scenarios"
_ROWS = {"stock": "agent-loop", "gungnir": "gungnir-loop"}
_BOOT_SECONDS = 120
_NO_RUNNER = [{"id": row, "disabled": True} for row in ("headless-startup", "headless-runner")]
# The host's own tools, whose schemas are most of what a request costs.
_TOOLS = (
    *("bash", "jobs", "fs", "fs-search", "skill", "todo", "goal", "web", "workflow"),
    *("subagent", "subagent-fork", "subagent-control", "subagent-list-agents", "working-directory"),
)
_SPARE_ROWS = (
    *(f"tool-{name}" for name in _TOOLS),
    *("otel", "session-telemetry-otel", "plugin-manager", "plan-mode", "mcp-resources"),
    *("typert-gateway", "typert-loader", "remote-access", "ptc-runtime", "workflow-ptc"),
    *("web", "web-search-deepseek", "web-deepseek-api", "web-fetch-http", "llm-pi-ai"),
    *("skill", "skill-filesystem", "attachment-local", "image-offload", "command-feedback"),
)
_LEAN = [{"id": row, "disabled": True} for row in _SPARE_ROWS]


def record(
    scenarios: Sequence[Scenario],
    root: Path,
    driver: DriverName,
    env: Mapping[str, str] | None = None,
    stop: threading.Event | None = None,
    build: HostBuild | None = None,
) -> dict[str, Recording]:
    """Play each scenario in a home under `root`. Once `stop` is set, start no further host.

    Give two sides roots of the same length: the host estimates tokens from text that holds paths.
    """
    with ScriptedModel(keep_requests=False) as model:
        player = _Player(RealHost(root, model), scenarios, driver, build)
        player.host.env.update(env or {})
        for index in range(max(len(scenario.runs) for scenario in scenarios)):
            for waiting in _group_by_host(scenarios, index):
                while waiting and not (stop and stop.is_set()):
                    waiting = player.boot(waiting, index)
        player.collect_logs()
        return player.recordings


def record_side_by_side(
    scenarios: Sequence[Scenario],
    root: Path,
    against: DriverName = "gungnir",
    build: HostBuild | None = None,
) -> tuple[dict[str, Recording], dict[str, Recording]]:
    """Play under the stock driver in `root/builtin`, and meanwhile in `root/gungnir`."""
    stop = threading.Event()
    env = {"GUNGNIR_DISABLE": os.environ.get("GUNGNIR_DISABLE", "")}
    with ThreadPoolExecutor() as pool:
        try:
            stock = pool.submit(record, scenarios, root / "builtin", "stock", env, stop, build)
            other = pool.submit(record, scenarios, root / "gungnir", against, env, stop, build)
            return stock.result(), other.result()
        finally:
            stop.set()


def compare_drivers(
    scenarios: Sequence[Scenario], keep: Path | None = None, build: HostBuild | None = None
) -> list[Comparison]:
    """Play the scenarios under both drivers and compare each. Their homes are left in `keep`.

    A build that cannot play the first scenario is not started again, and only that one is returned.
    """
    if build is not None and len(scenarios) > 1:
        [first] = compare_drivers(scenarios[:1], build=build)
        if first.outcome == "trouble" and first.aspects["live"].count == 0:
            return [first]
    with tempfile.TemporaryDirectory(prefix="gungnir-") as scratch:
        stock, ours = record_side_by_side(scenarios, keep or Path(scratch), build=build)
        return [compare_recordings(each, stock[each.name], ours[each.name]) for each in scenarios]


def _group_by_host(scenarios: Sequence[Scenario], index: int) -> list[list[Scenario]]:
    """Group the scenarios whose start number `index` can share one host."""
    groups = defaultdict(list)
    for scenario in scenarios:
        for run in scenario.runs[index : index + 1]:
            own = run.needs_own_host and scenario.name
            key = [own, run.settings, run.patch, run.driver, scenario.lean]
            groups[json.dumps(key)].append(scenario)
    return list(groups.values())


class _Player:
    """Starts the host for one driver, and sorts what it leaves into recordings."""

    def __init__(
        self,
        host: RealHost,
        scenarios: Sequence[Scenario],
        driver: DriverName,
        build: HostBuild | None,
    ) -> None:
        self.host = host
        self._build = build
        self.driver = driver
        self.recordings = {
            s.name: Recording(host.root, list(s.answers), lenient=s.lenient) for s in scenarios
        }
        self._workspaces = host.workspace
        for scenario in scenarios:
            (self._workspaces / scenario.name).mkdir()
        self._current = host.root / "current-scenario"
        host.model.otherwise = lambda request: self._recording_of(request).answer(request)
        host.model.aside = lambda request: self._recording_of(request).summarize(request)

    def boot(self, scenarios: list[Scenario], index: int) -> list[Scenario]:
        """Start the host once. Return the scenarios that it did not live to begin."""
        folder = Path(tempfile.mkdtemp(prefix="start-", dir=self.host.root))
        timeline = folder / "timeline.jsonl"
        timeline.touch()
        command = self._command(folder, timeline, scenarios, index)
        self.host.workspace = self._workspaces / scenarios[0].name
        limit = _BOOT_SECONDS + sum(scenario.timeout for scenario in scenarios)
        try:
            process = self.host.run(command, limit)
        except subprocess.TimeoutExpired:
            process = subprocess.CompletedProcess(command, -9, "", f"killed after {limit:g} s")
        (folder / "stderr.txt").write_text(process.stderr, encoding="utf-8")

        observations = defaultdict(list)
        for line in timeline.read_bytes().split(b"\n")[:-1]:
            fields = json.loads(line)
            observations[fields.pop("scenario")].append(ObservedEvent(**fields))
        begun = [scenario for scenario in scenarios if scenario.name in observations]
        for scenario in begun or scenarios:
            # A shared host's exit status counts against the last scenario in it alone.
            ignores_exit = scenario in begun[:-1]
            run, seen = scenario.runs[index], observations[scenario.name]
            _add_to_recording(self.recordings[scenario.name], run, seen, process, ignores_exit)
        return scenarios[len(begun) :] if begun else []

    def collect_logs(self) -> None:
        """Add each session log in the home to the recording of its scenario."""
        by_agent = {
            observed.fields.get("agent"): recording
            for recording in self.recordings.values()
            for observed in recording.timeline
        }
        for path in find_logs(self.host.home / "sessions"):
            session = path.parent.name
            if recording := self._named_in(session) or by_agent.get(session):
                try:
                    recording.logs.append(read_log(path))
                except UsageError as error:
                    recording.troubles.append(str(error))

    def _named_in(self, session: str) -> Recording | None:
        """Find the recording that a session's id names, unless the host chose that id."""
        return self.recordings.get(session.partition(".")[0]) if "." in session else None

    def _recording_of(self, request: Request) -> Recording:
        """Find a request's recording, by its session if possible: it may arrive late."""
        recording = self._named_in(request.session or "")
        return recording or self.recordings[self._current.read_text(encoding="utf-8")]

    def _command(
        self, folder: Path, timeline: Path, scenarios: list[Scenario], index: int
    ) -> list[str]:
        """Write the plan and the patch for one start of the host, and return its command.

        It also names the plan in the host's environment. `index` picks one of each scenario's
        runs.
        """
        run = scenarios[0].runs[index]
        driver = run.driver or self.driver
        plan = {
            "row": _ROWS[driver],
            "timeline": str(timeline),
            "current": str(self._current),
            "scripts": [self._script(scenario, scenario.runs[index]) for scenario in scenarios],
        }
        (folder / "plan.json").write_text(json.dumps(plan), encoding="utf-8")
        self.host.env["DSH_GUNGNIR_SCENARIOS"] = str(folder / "plan.json")
        row = {"id": _ROWS[driver], "inject": ["gungnirScenarios"]}
        entries: list[Mapping[str, Any]] = [row, *(_LEAN if scenarios[0].lean else []), *run.patch]
        entries += [] if run.headless else _NO_RUNNER
        patch = overlays.write_patch(folder / "patch.yml", entries)
        return [
            *(self._build.command if self._build else host_command()),
            *("--profile", self._profile(folder.name, driver, run.settings)),
            *("--patch", str(overlays.QUIET_REQUESTS), "--patch", str(patch)),
            *run.headless,
        ]

    def _script(self, scenario: Scenario, run: HostRun) -> dict[str, Any]:
        """Build the entry of the plan that tells the host how to play one run of a scenario."""
        return {
            "name": scenario.name,
            "workspace": str(self._workspaces / scenario.name),
            "timeout": scenario.timeout,
            "headless": bool(run.headless),
            "lenient": scenario.lenient,
            "do": run.do,
            "when": run.when,
        }

    def _profile(self, name: str, driver: str, settings: dict[str, Any]) -> str:
        """Make a new profile for this start, because a setting that changes live is saved in it."""
        folder = profiles.profile_folder(self.host.home, name)
        shutil.copytree(Path(__file__).with_name("plugin"), folder / "node_modules" / _PLUGIN)
        bundles = ["@deepseek-ai/dsh-base", profiles.TEMPLATES["headless"], _PLUGIN]
        manifest = {"dependencies": {_PLUGIN: "*"}, "dsh": {"profile": {"bundles": bundles}}}
        (folder / "package.json").write_text(json.dumps(manifest), encoding="utf-8")
        row = {"id": _ROWS[driver], "config": {"agents": [], **settings}}
        overlays.write_patch(folder / "cordis.patch.yml", [row])
        if driver == "gungnir":
            version = self._build.version if self._build else None
            profiles.install(self.host.home, name, host_version=version)
        return name


def _add_to_recording(
    recording: Recording,
    run: HostRun,
    observations: list[ObservedEvent],
    process: "subprocess.CompletedProcess[str]",
    ignores_exit: bool,
) -> None:
    """Sort what the plugin wrote into what was seen and what went wrong."""

    def notes(event: str) -> list[dict[str, Any]]:
        return [observed.fields for observed in observations if observed.event == event]

    troubles = [note["message"] for note in notes("scenario/trouble")]
    ended = bool(notes("scenario/end")) or recording.lenient
    if not observations or not (ended or troubles or run.headless or run.sends_signal):
        said = one_line(process.stderr, 600)
        troubles.append(f"the host exited early with status {process.returncode}: {said}")
    fired = {note["index"] for note in notes("scenario/hook")}
    recording.troubles += troubles + [
        f"the hook at {name_and_argument(hook['at'])[0]} (`when`, item {index + 1}) never fired"
        for index, hook in enumerate(run.when)
        if index not in fired and not recording.lenient
    ]
    recording.timeline += [s for s in observations if not s.event.startswith("scenario/")]
    status = 0 if ignores_exit else process.returncode
    stdout = process.stdout if run.headless else ""
    recording.timeline.append(ObservedEvent("host/exit", {"status": status, "stdout": stdout}))
