"""One task, run to its true end in a headless host: what is behind `gungnir run`."""
