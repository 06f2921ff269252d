from __future__ import annotations

import os

from . import _native


def use_btf(path: str | os.PathLike[str]) -> None:
    """Has all later measurements take the kernel's BTF from a file. Another kernel's is refused."""
    _native.use_btf(os.fspath(path))
