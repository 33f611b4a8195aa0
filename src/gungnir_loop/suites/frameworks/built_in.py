"""The runners that need no plugin."""

from gungnir_loop.suites.frameworks.build_tools import Make
from gungnir_loop.suites.frameworks.cargo import CargoTest
from gungnir_loop.suites.frameworks.go import GoTest
from gungnir_loop.suites.frameworks.javascript import Jest, Mocha, NodeTest, Vitest
from gungnir_loop.suites.frameworks.junit import JUnit
from gungnir_loop.suites.frameworks.python import Pytest, Unittest
from gungnir_loop.suites.frameworks.table import TABLE_RUNNERS

BUILT_IN = (
    Pytest(),
    Unittest(),
    Jest(),
    Vitest(),
    NodeTest(),
    Mocha(),
    GoTest(),
    CargoTest(),
    *TABLE_RUNNERS,
    JUnit(),
    Make(),
)
