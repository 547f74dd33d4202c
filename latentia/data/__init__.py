"""Files, frames and formulas become checked arrays."""
