"""Serves a session: check the inputs, and find or load the plan that fits them."""
