"""Jest, through a reporter that is added to its arguments."""

from typing import ClassVar

from gungnir_loop.suites.frameworks.shared.javascript import JavaScriptRunner, scripts


class Jest(JavaScriptRunner):
    name = "jest"
    support_files: ClassVar = (
        *("jest.config.*", "jest[.-]*.json", ".npmrc", ".nycrc*", ".c8rc*"),
        *scripts("jest[.-]setup*", "jest.*.config", "setup[-.]jest", "setupTests", "test[-.]setup"),
    )
