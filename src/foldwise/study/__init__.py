"""Each stage of a study, once. The workflow's rules and `evaluate` both call these functions."""
