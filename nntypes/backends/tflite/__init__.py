"""What TFLite's NNAPI delegate does with a file on each Android release.

It follows LiteRT at commit f6745779, with the delegate's default options. `decision.delegate_file`
is the way in.
"""
