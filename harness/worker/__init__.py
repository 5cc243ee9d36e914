"""Runs on the vendor's interpreter: Python 3.8 or later, TensorFlow and NumPy, nothing else."""
