"""Find and sample GPUs without TensorFlow."""
