"""What `sacred-guard run` does around the program that it becomes."""
