"""Tasks made from commits, given to one model under the stock driver and under Gungnir."""
