import os

from hypothesis import settings

pytest_plugins = [
    "gungnir_loop.testing.fixtures",
    "support.quick_boot",
    "support.sandbox",
    "support.tiers",
]

os.environ["GUNGNIR_CONFIG"] = os.devnull  # No test may read the settings of whoever runs it.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
