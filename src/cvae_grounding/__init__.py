"""Learn from captions alone which box each word refers to (GVD-CVAE).

`__init__.pyi` lists the public names. Each is imported on first use, so importing the package is
quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
