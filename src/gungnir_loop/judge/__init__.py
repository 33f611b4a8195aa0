"""The judge locks a contract, runs its checks on the work, and says what they show.

It also words what a model is told of a refusal. It knows neither the driver nor the host.
"""
