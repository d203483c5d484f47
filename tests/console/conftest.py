import re

import pytest
from fastapi.testclient import TestClient

from wiremark.api.app import make_app
from wiremark.service import NewToken


class Browser(TestClient):
    """Keeps cookies, follows redirects, and sends forms with the CSRF value of a page that it fetched."""

    def csrf(self):
        return re.search(r'name="csrf" value="(\w+)"', self.get("/sign-in").text)[1]

    def submit(self, path, files=None, **fields):
        return self.post(path, data={"csrf": self.csrf(), **fields}, files=files)


@pytest.fixture
def visitor(client):
    """Gives a browser without scripts, signed in if a role is given. `client.wait` does the jobs' work."""

    def arrive(role=None, name=None, address="http://127.0.0.1"):
        browser = Browser(make_app(client.store), f"{address}/console")
        if role:
            browser.token = client.create_token(NewToken(name=name or role, role=role)).token
            assert "Sign out" in browser.submit("/sign-in", token=browser.token).text
        return browser

    return arrive
