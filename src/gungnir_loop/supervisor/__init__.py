"""The optional layer: contracts, the gate, guards and the ledger."""
