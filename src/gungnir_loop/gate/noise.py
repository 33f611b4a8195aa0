"""Comparing the output of two runs of one command."""

import re

# What differs between two runs of one command: random ids, addresses, temp names and timings.
_NOISE = re.compile(
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[a-z]+-[0-9a-f]{16}\b|\b0x[0-9a-f]{8,}\b"
    r"|/tmp/[^\s/]*/(pytest-\d+)?|full output: [^\]\n]*|\b(\d+\.\d+ ?(s|sec|seconds)|[\d.]+ ?ms)\b"
)


def without_noise(text: str) -> str:
    return _NOISE.sub("", text)
