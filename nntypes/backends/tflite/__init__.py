"""What TFLite's NNAPI delegate does with a file on each Android release.

It follows LiteRT at commit f6745779, with the delegate's default options. Start at `delegate`. It
finds the `refusals`, cuts the graph (`partitioning`), builds each partition's NNAPI model
(`building`), and checks that against Android (`android`) and against the room in TFLite's
`tensor_table`. What is particular to an operator is in its entry, in `formats/tflite/operators/`.
"""
