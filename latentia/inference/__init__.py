"""Model and Fit, and the engines that turn one into the other."""
