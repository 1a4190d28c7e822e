"""What LiteRT's interpreter knows of a graph once it has prepared it."""
