"""What "done" means, and how users write it."""
