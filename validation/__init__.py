"""Whether a model, a request or a memory descriptor is legal, and which version it needs."""
