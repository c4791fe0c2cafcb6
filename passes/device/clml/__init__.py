"""The CLML backend, and the passes into and out of the clml dialect."""
