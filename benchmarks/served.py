"""A controller for the dashboard's benchmarks, and requests to it."""

import http.client
import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from common import Json


class Served:
    def __init__(self, url: str, sign_in_url: str, token: str) -> None:
        self.url, self.sign_in_url, self.token = url, sign_in_url, token

    def request(self, path: str, body: Json | None = None) -> bytes:
        """GET a path, or POST a body to it, on a new connection. It must succeed."""
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        text = None if body is None else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, text, headers)
        response = connection.getresponse()
        content = response.read()
        connection.close()
        if response.status >= 300:
            sys.exit(f"{path} answered {response.status}: {content[-600:]!r}")
        return content


@contextmanager
def serving(*command: str) -> Iterator[Served]:
    """Run `fabricbench serve` or `fabricbench up` on a free port."""
    token = secrets.token_hex(16)
    words = [*command, "--listen", "127.0.0.1:0", "--rate-limit", "100000", "--json"]
    environment = {**os.environ, "FABRICBENCH_ADMIN_TOKEN": token}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            printed = ""
            for line in process.stdout or ():
                printed += line
                if line.rstrip().endswith("}"):
                    break
            ready = json.loads(printed)
            yield Served(ready["url"], ready["sign_in_url"], token)
        finally:
            process.terminate()
