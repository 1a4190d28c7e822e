"""Making a model as Android's calls do, and the clean-up that Android gives a finished one."""
