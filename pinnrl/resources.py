"""Where grammar/ and templates/ are: inside the installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
RESOURCES = _PACKAGE if (_PACKAGE / "grammar").is_dir() else _PACKAGE.parent
