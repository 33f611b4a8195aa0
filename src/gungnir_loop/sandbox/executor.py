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
from gungnir_loop.sandbox import bubblewrap, mounting
from gungnir_loop.sandbox.confinement import Confinement, temporary_folder
from gungnir_loop.sandbox.denials import with_denial
from gungnir_loop.sandbox.process import run_process
from gungnir_loop.sandbox.wrapper import is_wrapper
from gungnir_loop.text import one_line
from gungnir_loop.workspace.views.scene import Mount

UNCONFINED, READ_ONLY = "danger-full-access", "read-only"
"""The host's names for its other two sandbox modes."""
_FAILURE_SIGNATURES = (bubblewrap.FAILURE_SIGNATURE, mounting.FAILURE_SIGNATURE)


@attrs.frozen
class Executor:
    confinement: Confinement
    mode: str | None = None
    other_sandbox: Sequence[str] = ()
    """The host's command line, where it confines by Landlock, Seatbelt or the user's own runner."""
    variables: Mapping[str, str] = attrs.field(factory=dict)
    """What the host adds to a command's environment."""
    trouble: str | None = None
    """Why the host can run no command."""

    @classmethod
    def local(cls, place: Place, grants: Grants = NO_GRANTS, no_sandbox: bool = False) -> Self:
        """Confined, unless the user has lifted that. Raises `UsageError` if it cannot be."""
        confinement = Confinement.of(place, grants)
        mode = UNCONFINED if no_sandbox else place.env.get("DSH_PERMISSION_MODE")
        if mode != UNCONFINED and confinement.trouble:
            raise UsageError(
                f"commands cannot be confined on this machine "
                f"({one_line(confinement.trouble, 200)}). {bubblewrap.cure(confinement.trouble)}; "
                "or, to run them unconfined, give --no-sandbox to gungnir check or set "
                "DSH_PERMISSION_MODE=danger-full-access"
            )
        if mode != UNCONFINED:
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
        """`sandbox` is what the host would put before a command of this session."""
        confinement = Confinement.of(place, grants)
        is_ours = not sandbox or sandbox[0] == "bwrap" or is_wrapper(sandbox)
        return cls(confinement, mode, () if is_ours else sandbox, variables, trouble)

    @property
    def confined(self) -> bool:
        return self.mode != UNCONFINED

    @property
    def scratch(self) -> Path:
        """A folder outside the workspace that commands can write, and that we can read."""
        return self.confinement.scratch if self._takes_mounts else temporary_folder()

    def can_show_views(self) -> bool:
        """Blocks."""
        by_bubblewrap = not self.other_sandbox and self.confinement.trouble is None
        return bool(self.trouble) or by_bubblewrap or mounting.has_namespaces()

    async def run(
        self, command: str, timeout: float, mounts: Sequence[Mount] = ()
    ) -> CommandResult:
        """Run it with bash in the workspace. A timeout ends its whole process tree."""
        if self.trouble is not None:
            return CommandResult(trouble=self.trouble)
        before, caches = await to_thread.run_sync(self._surroundings, mounts)
        env = {**self.confinement.variables, **self.variables, **caches}
        ran = await run_process(
            [*before, "bash", "-c", command], self.confinement.root, env, timeout
        )
        is_one_line = ran.exit_code == 1 and ran.output.count("\n") == 1
        if before and is_one_line and ran.output.startswith(_FAILURE_SIGNATURES):
            return CommandResult(trouble=f"the sandbox failed: {one_line(ran.output, 300)}")
        return with_denial(ran._replace(confined=self.confined), self._takes_mounts)

    @property
    def _takes_mounts(self) -> bool:
        """It is bubblewrap, or takes bubblewrap's arguments."""
        is_like_it = "--ro-bind" in self.other_sandbox and self.confinement.trouble is None
        return not self.other_sandbox or is_like_it

    def _surroundings(self, mounts: Sequence[Mount]) -> tuple[list[str], dict[str, str]]:
        """What goes before the command, and the variables that its sandbox cannot set."""
        confinement, root = self.confinement, str(self.confinement.root)
        entering = mounting.entering(mounts) if mounts else []
        if self.other_sandbox:
            *sandbox, end = self.other_sandbox
            if not self._takes_mounts:
                return [*entering, *sandbox, end], confinement.variables_without_mounts()
            added = ["--bind", *[str(self.scratch)] * 2, *mounting.kept_writable(mounts)]
            return [*entering, *sandbox, *added, end], {}
        bwrap = str(confinement.program("bwrap"))
        has_overlays = any(mount.kind == "overlay" for mount in mounts)
        if not self.confined:
            if not mounts or has_overlays or mounting.has_namespaces():
                return entering, {}
            return [bwrap, "--dev-bind", "/", "/", *mounting.by_bubblewrap(mounts), "--"], {}
        return [
            *entering * has_overlays,
            bwrap,
            *bubblewrap.workspace_write(confinement.root),
            *confinement.bubblewrap_arguments(),
            *(mounting.kept_writable(mounts) if has_overlays else mounting.by_bubblewrap(mounts)),
            *["--remount-ro", root] * (self.mode == READ_ONLY),
            *("--chdir", root, "--"),
        ], {}
