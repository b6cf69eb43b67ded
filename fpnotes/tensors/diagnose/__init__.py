"""`diagnose`: a model beside a float64 shadow. All but `diagnose.py` import torch."""
