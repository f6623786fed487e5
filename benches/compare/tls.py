"""HTTPS and HTTP/2 in front of the stand-in nodes, as hosted providers have."""

import subprocess
from pathlib import Path

from .gateways import NGINX_BASICS

CERTIFICATE = "certificate.pem"


def terminator(folder: Path, ports: list[int], upstreams: list[int]) -> list[str]:
    """The command line of a server that takes HTTPS on each port and passes it on to that upstream."""
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    make = ["openssl", "req", "-x509", "-subj", "/CN=bench", *key, *extensions, "-out", CERTIFICATE]
    subprocess.run(make, cwd=folder, capture_output=True, check=True)
    servers = "".join(
        f"""
        upstream node{upstream} {{ server 127.0.0.1:{upstream}; keepalive 2048; keepalive_requests 100000000; }}
        server {{
            listen 127.0.0.1:{port} ssl http2 backlog=4096;
            location / {{ proxy_pass http://node{upstream}; proxy_http_version 1.1; proxy_set_header Connection ""; }}
        }}"""
        for port, upstream in zip(ports, upstreams, strict=True)
    )
    (folder / "tls.conf").write_text(f"""
        daemon off;
        master_process off;
        pid tls.pid;
        events {{ worker_connections 8192; }}
        http {{
            {NGINX_BASICS}
            ssl_certificate {CERTIFICATE};
            ssl_certificate_key key.pem;
            {servers}
        }}
    """)
    return ["nginx", "-p", str(folder), "-c", "tls.conf", "-e", "stderr"]
