"""Making and applying the `patches` of one graph. Start at `proposing`.

It asks `target` what the delegate takes, `relowering` for a way through NNAPI's operations, and
`exactness` whether a patch is lossy. `cleanup` applies the chosen patches, and `resizing` adds
`guards` for the sizes that they rely on.
"""
