"""The standard library's unittest, and runners built on it such as Django's."""

from typing import ClassVar

from gungnir_loop.runners import Runner, SuiteSetup
from gungnir_loop.suites.frameworks.shared.python import attach_to_python


class Unittest(Runner):
    name = "unittest"
    reports_its_end = True
    test_files: ClassVar = ("tests.py",)
    support_files: ClassVar = ("/unittest.py",)

    def attach(self, setup: SuiteSetup) -> None:
        attach_to_python(setup)
