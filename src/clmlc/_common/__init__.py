"""What both the compiler and the runtime need, and neither owns."""
