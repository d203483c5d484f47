"""Choosing the client."""

from .client import Client
from .settings import Settings


def connect(url: str | None = None, token: str | None = None) -> Client:
    """A client of the server at `url` or WIREMARK_URL, or without one, of the store in the settings."""
    settings = Settings.load()
    if url := url or settings.url:
        from .remote import HttpClient

        return HttpClient(url, token or (settings.token.get_secret_value() if settings.token else ""))
    from .local import LocalClient

    return LocalClient(settings)
