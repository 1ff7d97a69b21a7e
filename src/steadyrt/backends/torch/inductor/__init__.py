"""Records and replays the choices of Inductor's autotuning, through its private interfaces.

Inductor times kernels in four places: the template for a product or convolution, whether to fuse
a neighbour into it, whether to pad it, and each Triton kernel's configuration. Its own caches
contain generated code, so a lock keeps the decisions themselves.

A choice is made once for each key. Every later place with that key replays it, also in the build
that records. So a recording runs the same code as its replay. Left alone, Inductor can choose
differently for two equal layers: if a configuration fails to compile, it is marked for the first
layer only, and the second layer then misses the cache of timings.
"""
