"""The conversion graph: relabeling a model as another version's, with its graph unchanged."""
