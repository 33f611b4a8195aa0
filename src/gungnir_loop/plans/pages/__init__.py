"""What is written beside a plan for people."""
