"""Mocha, through a file that it is told to require."""

from typing import ClassVar

from gungnir_loop.suites.frameworks.shared.javascript import JavaScriptRunner


class Mocha(JavaScriptRunner):
    name = "mocha"
    support_files: ClassVar = (".mocharc*", "mocha.opts")
