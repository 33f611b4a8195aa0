"""The runners that need no plugin."""

from gungnir_loop.gate.kinds.tests.runners.cargo import CargoTest
from gungnir_loop.gate.kinds.tests.runners.go import GoTest
from gungnir_loop.gate.kinds.tests.runners.jest import Jest
from gungnir_loop.gate.kinds.tests.runners.junit import JUnit
from gungnir_loop.gate.kinds.tests.runners.make import Make
from gungnir_loop.gate.kinds.tests.runners.node import NodeTest
from gungnir_loop.gate.kinds.tests.runners.pytest import Pytest
from gungnir_loop.gate.kinds.tests.runners.unittest import Unittest
from gungnir_loop.gate.kinds.tests.runners.vitest import Vitest

BUILT_IN = (
    Pytest(),
    Unittest(),
    Jest(),
    Vitest(),
    NodeTest(),
    GoTest(),
    CargoTest(),
    JUnit(),
    Make(),
)
