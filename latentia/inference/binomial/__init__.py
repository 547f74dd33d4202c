"""The likelihood of events out of trials, under any link. Several methods are built on it."""
