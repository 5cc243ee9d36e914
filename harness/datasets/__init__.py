"""Find and check real data before TensorFlow starts."""
