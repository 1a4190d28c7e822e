"""What an app's runtime hands to NNAPI."""
