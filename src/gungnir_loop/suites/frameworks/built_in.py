"""The runners that need no plugin."""

from gungnir_loop.suites.frameworks.cargo import CargoTest
from gungnir_loop.suites.frameworks.go import GoTest
from gungnir_loop.suites.frameworks.jest import Jest
from gungnir_loop.suites.frameworks.junit import JUnit
from gungnir_loop.suites.frameworks.junit_table import JUNIT_WRITERS
from gungnir_loop.suites.frameworks.make import Make
from gungnir_loop.suites.frameworks.mocha import Mocha
from gungnir_loop.suites.frameworks.node import NodeTest
from gungnir_loop.suites.frameworks.pytest import Pytest
from gungnir_loop.suites.frameworks.unittest import Unittest
from gungnir_loop.suites.frameworks.vitest import Vitest

BUILT_IN = (
    Pytest(),
    Unittest(),
    Jest(),
    Vitest(),
    NodeTest(),
    Mocha(),
    GoTest(),
    CargoTest(),
    *JUNIT_WRITERS,
    JUnit(),
    Make(),
)
