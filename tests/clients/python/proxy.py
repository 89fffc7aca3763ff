"""A reverse proxy on loopback that serves its upstream under `/s3`, as nginx's `proxy_pass http://upstream/` does."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import urlsplit

from harness import PATIENCE


class Proxy(HTTPServer):
    upstream: str
    """Set after the start, since the upstream's config needs `url`."""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/s3"


class _Forward(BaseHTTPRequestHandler):
    server: Proxy

    def do_GET(self) -> None:
        if not self.path.startswith("/s3/"):
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # http.client then sends the upstream's own address as Host.
        headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
        with closing(HTTPConnection(urlsplit(self.server.upstream).netloc, timeout=PATIENCE)) as upstream:
            upstream.request(self.command, self.path.removeprefix("/s3"), body or None, headers)
            answer = upstream.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer.read())

    do_PUT = do_GET


@contextmanager
def reverse_proxy() -> Iterator[Proxy]:
    with Proxy(("127.0.0.1", 0), _Forward) as proxy:
        Thread(target=proxy.serve_forever).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
