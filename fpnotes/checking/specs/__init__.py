"""What the right answer is. `fpnotes.specs` builds these."""
