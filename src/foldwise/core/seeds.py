"""Seeds derived from names, independent of job order and core count."""

import hashlib


def derive_seed(*names: object) -> int:
    """Give the same 31-bit seed for the same names, on any machine."""
    digest = hashlib.sha256("\0".join(map(str, names)).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1
