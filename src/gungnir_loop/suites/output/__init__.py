"""Reading what a command printed, for those who must be told why it failed."""
