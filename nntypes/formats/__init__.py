"""Model files in and out. Start at `loading` and `saving`; each format has a package."""
