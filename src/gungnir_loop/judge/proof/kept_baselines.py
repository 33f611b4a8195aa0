"""The old state's results, kept between checks so that the next check need not take them again.

No fingerprint covers all that a suite may rest on. So a kept baseline's failures, which can excuse
and witness, are run again at each use, and so is all of it that a refusal rests on.
"""

import contextlib
import hashlib
import json
from pathlib import Path

import attrs

from gungnir_loop.files import write_atomically
from gungnir_loop.judge.check_files import CheckFiles
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.terms import Terms
from gungnir_loop.judge.surroundings import fingerprint

_FOLDER = "baselines"


@attrs.frozen
class KeptBaseline:
    """One for each command. Its methods block."""

    file: Path
    basis: str | None
    """All that the baseline rests on."""

    @classmethod
    def of(cls, terms: Terms, files: CheckFiles) -> "KeptBaseline":
        command = json.dumps([terms.command, terms.report, terms.timeout]).encode()
        file = files.executor.confinement.folder / _FOLDER / hashlib.sha256(command).hexdigest()
        around = fingerprint(files.workspace, files.executor) if files.view.is_private else None
        installed = Path(__file__).stat().st_mtime_ns  # another release may read runners otherwise
        return cls(file, around and f"{files.old} {around} {installed}")

    def load(self) -> Baseline | None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # only a cache
            kept = json.loads(self.file.read_bytes())
            if self.basis is not None and kept["basis"] == self.basis:
                return attrs.evolve(Baseline.among(kept), reused=True)
        return None

    def save(self, baseline: Baseline) -> None:
        with contextlib.suppress(OSError):
            self.file.unlink(missing_ok=True)
            can_be_renewed = set(baseline.run().failing) <= set(baseline.fail_alone)
            if self.basis is not None and can_be_renewed and not baseline.unreliable:
                kept = {"basis": self.basis, **baseline.to_settings()}
                write_atomically(self.file, json.dumps(kept).encode())
