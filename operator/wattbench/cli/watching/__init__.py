"""`wattbench watch`: where the state of a run comes from, and how it is shown."""
