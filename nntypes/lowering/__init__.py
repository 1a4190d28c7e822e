"""Rewriting a model so that it computes the same with only what a target has.

`lower` is the way in. It runs `passes` over each graph, which hand every node that does not fit to
the search in `engine`. `catalog` lists the rules that it tries, from `rewrites/`, and `targets/`
say what fits. To add a rewrite, decorate a function in `rewrites/` with `Site.rewrite`.
"""
