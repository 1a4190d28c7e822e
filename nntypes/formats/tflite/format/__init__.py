"""The TFLite flatbuffer as immutable `records`. Start at `reader` and `writer`.

Both follow `schema`, through `decoding` and `encoding`. Nothing here knows what an operator means.
"""
