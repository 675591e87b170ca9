"""The training step, its spread over devices, and the loop around it."""
