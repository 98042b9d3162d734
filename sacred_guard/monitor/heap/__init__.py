"""Finds which of the program's containers grows, what it weighs, and which line adds to it.

`watch` takes the memory snapshots, and `trigger` says when their growth calls for a search. The
*census* (`census`) is the state of that search, and goes through these steps:

1. Find. The *roots* (`roots`) are the globals of the user's modules and the variables of running
   functions. A *walk* (`walk`) goes outwards from them, nearest first, and notes the length of each
   container with the *route* that led to it. One that is longer than at the last walk has grown.
   `all_objects` finds what no name leads to.
2. Follow. Like containers, such as the hooks of each layer, are one *family*. A family that has
   grown is a *holder* (`holders`). At each *look*, which comes before a snapshot, its routes are
   taken again and its length is read. No object of the user's is kept from one look to the next.
3. Name. A route remembers the last of the user's objects on its way. That object's class and the
   remaining steps are the name, such as `Agent.frames`.
4. Weigh. `weights` estimates the bytes of an item from the newest few, with `graphs` for tensors.
5. Place. `source` reads the user's files for the lines that add to that name, go through it, or
   keep it within a bound.

None of the user's code runs meanwhile. `objects` reads any object through its type alone, with
`classes`, `inline` and `variables` for classes, instances and frames.
"""
