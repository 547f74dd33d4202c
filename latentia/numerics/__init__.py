"""Arrays in, arrays out: special functions, links, splines and solvers."""
