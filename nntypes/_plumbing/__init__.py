"""What every package needs and none owns: wording, files, arguments, limits, the collector."""
