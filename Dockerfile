# Debian and not Alpine: the Cassandra driver has no musl wheel. Rankband runs on Python 3.11, but is faster on this one.
FROM python:3.14-slim-bookworm AS build
RUN python -m venv /opt/rankband
COPY . /source
# requirements.txt pins the tools of development too, so it only constrains.
RUN /opt/rankband/bin/pip install --no-cache-dir --constraint /source/requirements.txt /source

FROM python:3.14-slim-bookworm
# `rankband up` starts a Redis for each shard.
RUN apt-get update && apt-get install -y --no-install-recommends redis-server && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/rankband /opt/rankband
ENV PATH=/opt/rankband/bin:$PATH
USER 65532:65532
ENTRYPOINT ["rankband"]
CMD ["--help"]
