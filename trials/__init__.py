"""Published projects with a planted bug, run through the real host with a scripted model."""
