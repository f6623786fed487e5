# From the repository's root: docker build -f deploy/Dockerfile -t backstop .
FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY src src
RUN cargo build --profile dist --locked

FROM debian:bookworm-slim
# Unpinned, so that a rebuild brings new root certificates. curl is for the health check.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-log-init --shell /usr/sbin/nologin backstop \
    && install -d -o backstop -g backstop -m 700 /var/lib/backstop
COPY --from=build /build/target/dist/backstop /usr/local/bin/backstop

USER 10001:10001
# The default store, sqlite://backstop.db, lands here.
WORKDIR /var/lib/backstop
VOLUME /var/lib/backstop
# For large replies. The volume is writable even where the root is not.
ENV TMPDIR=/var/lib/backstop
EXPOSE 8600 8601
HEALTHCHECK --interval=10s --timeout=3s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8600/livez"]
ENTRYPOINT ["backstop"]
CMD ["serve", "--config", "/etc/backstop/backstop.toml", "--listen", "0.0.0.0:8600"]
