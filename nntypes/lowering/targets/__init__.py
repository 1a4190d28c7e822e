"""What a model must fit."""
