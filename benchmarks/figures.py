"""One measured figure beside its target, and the probes that several benchmarks share."""

import subprocess
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    ours: str
    other: str
    result: float
    target: float
    unit: str

    def row(self) -> str:
        digits = 2 if self.unit == "x" else 1
        result, target = (f"{n:.{digits}f} {self.unit}" for n in (self.result, self.target))
        verdict = "met" if self.result <= self.target else "MISSED"
        return f"| {self.name} | {self.ours} | {self.other} | {result} | {target} | {verdict} |"


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.1f} ms"


def sidecar_megabytes(host_pid: int) -> float:
    asked = ["ps", "-ww", "-o", "rss=,args=", "--ppid", str(host_pid)]
    children = subprocess.run(asked, capture_output=True, text=True, check=True).stdout
    (kibibytes,) = (line.split()[0] for line in children.splitlines() if "dsh.sidecar" in line)
    return int(kibibytes) * 1024 / 1e6
