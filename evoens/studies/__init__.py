"""Studies: many methods on many splits, stored as they finish, then compared."""

import lazy_loader

# A worker needs no matplotlib, and reading results needs no numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
