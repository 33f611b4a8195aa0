"""Entry point `agentLoop`."""

from gungnir_loop.driver.turn import drive
from gungnir_loop.hookspecs import Driver, hookimpl


@hookimpl(trylast=True)
def gungnir_driver() -> Driver:
    return drive
