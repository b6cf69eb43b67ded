"""Number types, exact rounding and ULPs."""
