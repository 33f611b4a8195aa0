"""The judge, fitted to a live session. It is the plugin `prove`, and acts only under a contract.

It has each claim judged, stops a run that stalls or reaches a limit, waits out a provider, and
writes all of that to the ledger.
"""
