"""The editable graph, in which operations hold their operands and not indexes to them.

Start at `core`, which has the types. `assembly` converts them to and from a model, `tape` adds
checked nodes, and `graph` is the public editor. `source` is what an importer returns, and
`patterns` has the node sequences that importers and rewrites share.
"""

from typing import TYPE_CHECKING

from nntypes._plumbing.lazy import defer_imports

if TYPE_CHECKING:
    from nntypes.ir.core import Node as Node
    from nntypes.ir.core import Value as Value
    from nntypes.ir.graph import Graph as Graph
    from nntypes.ir.graph import edit as edit
else:
    defer_imports()
