"""The editable graph, in which operations hold their operands and not indexes to them."""
