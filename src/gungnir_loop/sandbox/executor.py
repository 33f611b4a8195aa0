"""The one way in which a check's command runs: confined, and in a view if it is given one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import attrs
from anyio import to_thread

from gungnir_loop.checks import CommandResult
from gungnir_loop.contract.model import NO_GRANTS, Grants
from gungnir_loop.errors import UsageError
from gungnir_loop.place import Place
from gungnir_loop.sandbox import backends
from gungnir_loop.sandbox.confinement import Confinement, as_arguments, is_wrapper
from gungnir_loop.sandbox.denials import with_denial
from gungnir_loop.sandbox.environment import READ_ONLY, UNCONFINED
from gungnir_loop.sandbox.process import run_process
from gungnir_loop.text import one_line
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.views.check_view import CheckView
from gungnir_loop.workspace.views.interface import Mount, shows_a_copy
from gungnir_loop.workspace.views.mount_script import FAILURE_SIGNATURE
from gungnir_loop.workspace.views.mounts import entrance_command, has_namespaces
from gungnir_loop.workspace.views.relocation import Relocation

_FAILURE_SIGNATURES = (*backends.FAILURE_SIGNATURES, FAILURE_SIGNATURE)


@attrs.frozen
class Executor:
    confinement: Confinement
    mode: str | None = None
    users_sandbox: Sequence[str] = ()
    """The host's command line, where it confines by the user's own `runnerCommand`."""
    variables: Mapping[str, str] = attrs.field(factory=dict)
    """What the host adds to a command's environment."""
    trouble: str | None = None
    """Why the host can run no command."""

    @classmethod
    def local(cls, place: Place, grants: Grants = NO_GRANTS, no_sandbox: bool = False) -> Self:
        """Confine commands unless the user has lifted that, or raise `UsageError`."""
        confinement = Confinement.of(place, grants)
        mode = UNCONFINED if no_sandbox else place.env.get("DSH_PERMISSION_MODE")
        if mode != UNCONFINED:
            if trouble := backends.why_no_backend(place.env, confinement.untrusted):
                raise UsageError(trouble)
            confinement.make_writable_folders()  # now, or the fault would pass for a verdict
        return cls(confinement, mode)

    @classmethod
    def like_host(
        cls,
        place: Place,
        grants: Grants,
        mode: str,
        sandbox: Sequence[str],
        variables: Mapping[str, str],
        trouble: str | None,
    ) -> Self:
        """Confine commands as the host does, which would put `sandbox` before a session's."""
        confinement = Confinement.of(place, grants)
        is_users = "--ro-bind" in sandbox and sandbox[0] != "bwrap" and not is_wrapper(sandbox)
        if mode != UNCONFINED and not is_users:
            trouble = trouble or backends.why_no_backend(place.env, confinement.untrusted)
        return cls(confinement, mode, sandbox if is_users else (), variables, trouble)

    @property
    def confined(self) -> bool:
        return self.mode != UNCONFINED

    @property
    def is_offline(self) -> bool:
        return self.confinement.is_offline

    @property
    def scratch(self) -> Path:
        """A folder outside the workspace that commands can write, and that we can read."""
        return self.confinement.scratch

    def offline(self) -> Self | None:
        """Return an executor whose commands are offline, or None if the sandbox cannot do that."""
        if not (self.confined and self._bubblewrap_mounts()):
            return None
        return attrs.evolve(self, confinement=attrs.evolve(self.confinement, is_offline=True))

    def view_of(
        self, workspace: Workspace, as_copy: bool = False, is_second: bool = False
    ) -> CheckView:
        """Return the view that checks run in, shown in the best way that works here."""
        can_mount = not self.confinement.copy and (self._bubblewrap_mounts() or has_namespaces())
        as_copy = as_copy or not can_mount
        return CheckView(workspace, self.confinement.home, self.run, as_copy, is_second)

    async def run(
        self, command: str, timeout: float, mounts: Sequence[Mount] = ()
    ) -> CommandResult:
        """Run a command with bash, in the workspace or a view. A timeout ends all that it began."""
        if self.trouble is not None:
            return CommandResult(trouble=self.trouble)
        confinement, source = self.confinement, self.confinement.root
        if shows_a_copy(mounts):
            confinement, mounts = attrs.evolve(confinement, copy=mounts), ()
        if confinement.copy:
            relocation = Relocation(confinement.workspace, source, confinement.root)
            confinement = attrs.evolve(confinement, env=relocation.variables(confinement.env))
            command = relocation.command(command)
        before = await to_thread.run_sync(self._words_before, confinement, mounts)
        env = {**confinement.variables, **self.variables}
        ran = await run_process([*before, "bash", "-c", command], confinement.root, env, timeout)
        is_one_line = ran.exit_code in (1, 65, 71) and ran.output.count("\n") == 1
        if before and is_one_line and ran.output.startswith(_FAILURE_SIGNATURES):
            return CommandResult(trouble=f"the sandbox failed: {one_line(ran.output, 300)}")
        return with_denial(ran._replace(confined=self.confined), confinement)

    def _bubblewrap_mounts(self) -> bool:
        """Tell whether our own sandbox is in use and can make mounts, as bubblewrap can."""
        backend = self.confinement.backend
        return not self.users_sandbox and backend is not None and backend.has_mounts

    def _words_before(self, confinement: Confinement, mounts: Sequence[Mount]) -> list[str]:
        """Build the words that put a command in its view and in the sandbox."""
        words: list[str] = []
        if mounts and (
            any(mount.kind == "overlay" for mount in mounts)
            or not self._bubblewrap_mounts()
            or (not self.confined and has_namespaces())
        ):
            # The view's copies of git's state may lie outside the workspace.
            outer = (m.target for m in mounts[1:] if m.kind == "bind" and m.source != m.target)
            words, mounts = entrance_command(mounts), [Mount("bind", each, each) for each in outer]
        root, backend = confinement.root, confinement.backend
        if self.users_sandbox:
            *sandbox, end = self.users_sandbox
            added = [Mount("bind", self.scratch, self.scratch), *mounts, *confinement.copy[:1]]
            return [*words, *sandbox, *as_arguments(added), end]
        if not self.confined and (words or not mounts):
            return words
        assert backend is not None
        if not self.confined:
            return [*backend.command, "--dev-bind", "/", "/", *as_arguments(mounts), "--"]
        words += [*backend.command, *backends.workspace_write(root), *confinement.arguments()]
        words += as_arguments(mounts)
        if self.is_offline:  # Servers keep their sockets under /run.
            words += ["--unshare-net", "--tmpfs", "/run"]
        if self.mode == READ_ONLY:
            words += ["--remount-ro", str(root)]
        return [*words, "--chdir", str(root), "--"]
