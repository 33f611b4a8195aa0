"""The address of the sidecar. Installed profiles start `gungnir_loop.dsh.sidecar`, so it stays."""
