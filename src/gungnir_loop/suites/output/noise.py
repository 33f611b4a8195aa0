"""What differs by chance between the outputs of two runs of one command."""

import re

# What differs between two runs of one command. The bundle reads it as JavaScript too.
NOISE = "|".join(
    (
        r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[a-z]+-[0-9a-f]{16}\b",  # random ids
        r"\b0x[0-9a-f]{8,}\b|\(node:\d+\)| \(\d+\)(?= panicked)",  # addresses, processes, threads
        r"/tmp/[^\s/]*/(pytest-\d+)?|full output: [^\]\n]*",  # temporary names
        # Timings. Jest and Vitest leave out those of quick tests, so their space goes too.
        r" ?\(\d[\d.]{0,20} ?m?s\)| ?\b(\d+\.\d+ ?(s|sec|seconds)|\d[\d.]{0,20} ?ms)\b",
        r"\bduration_ms:? [\d.]+|, estimated \d+ s\b| ?\b\d+ s\b| ?\b\d\d:\d\d (min|h)\b",
        r"(?<=FAILED in|ESSFUL in)( \d+(ms|[hms]))+",
        r"(\b\d{4}-\d\d-\d\d[T ]|\b)\d\d?:\d\d:\d\d([.,]\d+)?",  # times of day
    )
)
_NOISE = re.compile(NOISE)


def without_noise(text: str) -> str:
    """Remove timings, random ids and temporary names."""
    return _NOISE.sub("", text)
