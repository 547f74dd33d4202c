"""What is done with a fit of any method: check it, compare it, report it."""
