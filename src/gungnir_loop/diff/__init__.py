"""Shows that our driver behaves as the stock one does.

A scenario is played in the real host under each driver, and the two recordings are compared.
"""
