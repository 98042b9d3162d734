"""What runs beside the training loop and measures it."""
