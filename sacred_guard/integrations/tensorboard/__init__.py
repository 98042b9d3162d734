"""The libraries that write TensorBoard event files."""
