"""The graders: one module for each chapter, with a table named EXERCISES."""
