"""Answers for people: compatibility, advice, listings, drawings and the reference."""
