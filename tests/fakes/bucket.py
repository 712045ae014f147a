"""A folder served read-only on loopback as an S3 bucket, as far as pyarrow's client needs. It counts the requests."""

import bisect
import collections
import os
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

PAGE = 1000  # keys, as in S3


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        key = unquote(url.path).removeprefix("/bucket").removeprefix("/")
        time.sleep(self.server.delay_s)
        self.server.requests.append("list" if url.query else self.command)
        if url.query:
            return self.reply(200, self.listing(dict(parse_qsl(url.query))))
        if key not in self.server.sizes:
            return self.reply(404, b"")
        first, _, last = self.headers.get("range", "bytes=0-").removeprefix("bytes=").partition("-")
        content = (self.server.root / key).read_bytes()
        part = content[int(first) : int(last) + 1 if last else None]
        place = {"Content-Range": f"bytes {first}-{last}/{len(content)}"} if last else {}
        return self.reply(206 if last else 200, part, place)

    do_HEAD = do_GET

    def listing(self, query):
        keys, prefix, entries = self.server.keys, query.get("prefix", ""), []
        at = int(query.get("continuation-token") or bisect.bisect_left(keys, prefix))
        end = bisect.bisect_left(keys, prefix + "\U0010ffff")
        while at < end and len(entries) < min(PAGE, int(query.get("max-keys", PAGE))):
            name, slash, _ = keys[at].removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                entries.append(f"<CommonPrefixes><Prefix>{escape(prefix + name)}/</Prefix></CommonPrefixes>")
                at = bisect.bisect_left(keys, f"{prefix}{name}0")
            else:
                about = f"<Size>{self.server.sizes[keys[at]]}</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
                entries.append(f"<Contents><Key>{escape(keys[at])}</Key>{about}</Contents>")
                at += 1
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{at}</NextContinuationToken>" * (at < end)
        return (
            f"<ListBucketResult><KeyCount>{len(entries)}</KeyCount>{more}{''.join(entries)}</ListBucketResult>".encode()
        )

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


class Bucket(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder, delay_s):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.delay_s, self.requests = folder.parent, delay_s, []
        self.sizes = {str(path.relative_to(self.root)): path.stat().st_size for path in folder.glob("*/*")}
        self.keys = sorted(self.sizes)
        options = f"endpoint_override=127.0.0.1:{self.server_port}&scheme=http&region=us-east-1"
        self.url = f"s3://name:key@bucket/{folder.name}?{options}"

    @property
    def counts(self):
        return collections.Counter(self.requests)


@contextmanager
def bucket(folder, delay_s=0):
    """The client is kept from looking for a cloud's metadata service."""
    only_ours = {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1"}
    with Bucket(folder, delay_s) as server, mock.patch.dict(os.environ, only_ours):
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
