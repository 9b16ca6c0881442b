"""The `published` protocol: the leak-free stages, with the steps that a config names fitted too early.

Every deliberate leak is here, in a module for each stage. `study/` calls one only for a setting that asks
for the leak.
"""
