"""Finding differences by machine: making up scenarios, and shrinking those that differ."""
