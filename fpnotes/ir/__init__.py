"""Lowerings: ops, tracing, running and MLIR text."""
