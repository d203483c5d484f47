import pytest
from fastapi.testclient import TestClient

from wiremark.api.app import make_app
from wiremark.service import NewToken
from wiremark.service.remote import HttpClient


@pytest.fixture
def app(client):
    return make_app(client.store)


@pytest.fixture
def http(client, app):
    """Gives an HTTP client with a new token. No worker runs: `client.wait` does the work."""

    def sign_in(role="admin", name=None, **options):
        token = client.create_token(NewToken(name=name or role, role=role, **options)).token
        return TestClient(app, "http://127.0.0.1/v1", headers={"authorization": f"Bearer {token}"})

    return sign_in


@pytest.fixture
def remote(http):
    """Gives the Python client of the same app."""

    def sign_in(*arguments, **options):
        remote = HttpClient("http://127.0.0.1", "replaced")
        remote._http = http(*arguments, **options)
        return remote

    return sign_in
