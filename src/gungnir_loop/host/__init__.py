"""All that knows the host: the channel, the sidecar, profiles and session logs."""
