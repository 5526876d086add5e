"""Train thousands of small neural networks at once, and learn which results are luck."""

import lazy_loader

__version__ = "0.4.0"

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
