# All cores, but no more jobs at once than fit in four fifths of the memory.
__use_yte__: true
__definitions__:
  - import psutil
cores: all
resources:
  mem_mb: ?int(0.8 * psutil.virtual_memory().total / 1e6)
