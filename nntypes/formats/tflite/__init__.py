"""TFLite files.

`format/` reads and writes the flatbuffer as records. `operators/` has one entry for each operator,
whose rules all get the one `view` of it. `prepare` infers shapes as LiteRT does. `importer/` and
`exporter/` translate to and from NNAPI.
"""
