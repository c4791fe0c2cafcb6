"""Instructions that only some devices have, and how a runtime comes to use them."""
