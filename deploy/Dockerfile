# From the repository's root:  docker build --file deploy/Dockerfile --tag daskcomplexity .
# The base needs Python 3.11 or later, with venv.
ARG BASE=python:3.13-slim
FROM ${BASE}

COPY pyproject.toml README.md /tmp/source/
COPY daskcomplexity /tmp/source/daskcomplexity
RUN python3 -m venv /opt/daskcomplexity \
    && /opt/daskcomplexity/bin/pip install --quiet --no-cache-dir '/tmp/source[s3]' \
    && rm -rf /tmp/source

# Everything that a run writes for itself goes under /tmp, so the rest can be mounted read-only.
ENV PATH=/opt/daskcomplexity/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /tmp
USER 10001:10001
ENTRYPOINT ["daskcomplexity"]
CMD ["--help"]
