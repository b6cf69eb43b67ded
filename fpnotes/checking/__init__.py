"""Specs, hard inputs, the check and its report. To this layer a lowering is one more callable."""
