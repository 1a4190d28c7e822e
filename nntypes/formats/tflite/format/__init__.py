"""TFLite files as plain records, read and written without loss."""
