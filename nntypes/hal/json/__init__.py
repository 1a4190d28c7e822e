"""The JSON form of models, requests and memory descriptors: reading, writing and schemas."""
