"""Each gateway's command line, for providers in order of priority. All keep their files in the working folder."""

import os
from functools import partial
from pathlib import Path

# The rivals' time limit for an attempt. They have no hedging, so it bounds their stall behind a silent provider.
RIVAL_TIMEOUT = 2
RIVALS = ("nginx", "Blutgang")
NGINX_BASICS = "access_log off; keepalive_requests 100000000; " + " ".join(
    f"{kind}_temp_path temp;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
)


def backstop(_folder, port, admin_port, providers):
    urls = [f"http://127.0.0.1:{provider}" for provider in providers]
    listeners = ["--listen", f"127.0.0.1:{port}", "--admin-listen", f"127.0.0.1:{admin_port}"]
    return [os.environ["BACKSTOP"], "serve", *urls, *listeners]


def configured(settings: str, folder: Path, port: int, admin_port: int, providers: list[int]) -> list[str]:
    """Backstop, with these settings for its chain."""
    entries = "".join(
        f'[[chains.providers]]\nname = "p{provider}"\nurl = "http://127.0.0.1:{provider}"\n' for provider in providers
    )
    (folder / "backstop.toml").write_text(f'[[chains]]\nname = "default"\n{settings}\n{entries}')
    return [*backstop(folder, port, admin_port, []), "--config", "backstop.toml"]


def backstop_over_tls(folder: Path, port: int, admin_port: int, providers: list[int]) -> list[str]:
    command = [part.replace("http:", "https:") for part in backstop(folder, port, admin_port, providers)]
    return ["env", "SSL_CERT_FILE=certificate.pem", *command]


def baseline(*arguments):
    return [os.environ["BASELINE"], *backstop(*arguments)[1:]]


def nginx(folder, port, _admin_port, providers, scheme="http"):
    primary, *standbys = providers
    backups = " ".join(f"server 127.0.0.1:{standby} backup;" for standby in standbys)
    (folder / "nginx.conf").write_text(f"""
        daemon off;
        master_process off;
        pid nginx.pid;
        events {{ worker_connections 4096; }}
        http {{
            {NGINX_BASICS}
            upstream providers {{
                server 127.0.0.1:{primary};
                {backups}
                keepalive 1024;
                keepalive_requests 100000000;
            }}
            server {{
                listen 127.0.0.1:{port} backlog=4096;
                location / {{
                    proxy_pass {scheme}://providers;
                    proxy_http_version 1.1;
                    proxy_set_header Connection "";
                    proxy_read_timeout {RIVAL_TIMEOUT}s;
                    proxy_next_upstream error timeout non_idempotent;
                    proxy_buffers 16 64k;
                    proxy_max_temp_file_size 0;
                }}
            }}
        }}
    """)
    return ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]


def blutgang(folder, port, admin_port, providers):
    entries = "".join(
        f'[rpc{index}]\nurl = "http://127.0.0.1:{provider}"\nmax_consecutive = 1000000000\nmax_per_second = 0\n'
        for index, provider in enumerate(providers)
    )
    (folder / "blutgang.toml").write_text(f"""
        [blutgang]
        address = "127.0.0.1:{port}"
        ttl = {RIVAL_TIMEOUT * 1000}
        do_clear = true
        ma_length = 100
        sort_on_startup = false
        health_check = true
        health_check_ttl = 400
        header_check = true
        max_retries = 32
        expected_block_time = 12000
        supress_rpc_check = true

        [admin]
        enabled = false
        address = "127.0.0.1:{admin_port}"
        readonly = true
        jwt = false
        key = ""

        [sled]
        db_path = "blutgang-cache"
        mode = "HighThroughput"
        cache_capacity = 1000000000
        compression = false
        print_profile = false
        flush_every_ms = 240

        {entries}
    """)
    return ["blutgang", "--config", "blutgang.toml"]


GATEWAYS = {
    "Backstop": backstop,
    "baseline": baseline,
    "no checks": partial(configured, "checks = false"),
    "two agree": partial(configured, "agreement.providers = 2"),
    "nginx": nginx,
    "Blutgang": blutgang,
}
GATEWAYS_OVER_TLS = {
    "Backstop": backstop_over_tls,
    "nginx": partial(nginx, scheme="https"),
    # The load then goes straight to the primary.
    "none": lambda *_: ["sleep", "infinity"],
}
