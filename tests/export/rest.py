"""Two REST clients: Python's own, and curl."""

import http.client
import json
import shutil
import subprocess
from contextlib import closing

import pytest

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")


def call(server, body=None, route="dlan:predict", headers=None):
    with closing(http.client.HTTPConnection(server.host, server.rest_port, timeout=60)) as connection:
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", f"/v1/models/{route}", data, headers or {})
        response = connection.getresponse()
        assert response.headers.get_content_type() == "application/json"
        return response.status, json.load(response)


def curl(url, body):
    command = ["curl", "-sf", "--noproxy", "*", "-d", json.dumps(body), url]
    return json.loads(subprocess.check_output(command, timeout=60))
