"""The rewrites of single operations, by family. Each file's rules are tried from the top."""
