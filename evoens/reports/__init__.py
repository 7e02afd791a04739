"""Statistics, tables, figures and the page made from a study's results. Nothing here runs one."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
