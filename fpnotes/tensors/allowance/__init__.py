"""How far a result may be off: as far as it moves when the reference's ops are perturbed."""
