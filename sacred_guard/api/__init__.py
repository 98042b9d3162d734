"""What `sacred_guard` exports: install, watch, check, compare, repair and the cell magic."""
