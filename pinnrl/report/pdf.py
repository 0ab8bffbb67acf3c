"""HTML -> PDF, by WeasyPrint."""

import contextlib
import io

INSTALL_HINT = (
    "WeasyPrint cannot load the Pango library. Install it with `apt install libpango-1.0-0 libpangoft2-1.0-0 "
    "libharfbuzz-subset0` (Debian, Ubuntu), `brew install pango` (macOS) or `pacman -S mingw-w64-x86_64-pango` (MSYS2)"
)


def render_pdf(html: str) -> bytes | None:
    """None where WeasyPrint's system libraries are missing."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints its own advice before failing
            import weasyprint
    except OSError, ImportError:
        return None
    embedded_only = weasyprint.URLFetcher(allowed_protocols={"data"})
    return weasyprint.HTML(string=html, url_fetcher=embedded_only).write_pdf()
