"""A module of IR as a whole: its levels, its verification, and its text and weights on disk."""
