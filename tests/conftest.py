from hypothesis import settings

pytest_plugins = [
    "gungnir_loop.testing.fixtures",
    "support.quick_boot",
    "support.sandbox",
    "support.tiers",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
