# From the repository's root:  docker build --file deploy/Dockerfile --tag daskcomplexity .
# The base must be of the Debian family, with Python 3.11 or later and venv.
ARG BASE=python:3.13-slim
FROM ${BASE}

# LightGBM needs the system's OpenMP library.
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md deploy/constraints.txt /tmp/source/
COPY daskcomplexity /tmp/source/daskcomplexity
RUN python3 -m venv /opt/daskcomplexity \
    && /opt/daskcomplexity/bin/pip install --quiet --no-cache-dir --constraint /tmp/source/constraints.txt \
        '/tmp/source[s3]' \
    && rm -rf /tmp/source

ENV PATH=/opt/daskcomplexity/bin:/usr/local/bin:/usr/bin:/bin NUMBA_CACHE_DIR=/var/cache/daskcomplexity

# Compile now, for this builder's kind of CPU. The cache goes by the sources' times, of which a layer keeps only whole
# seconds. numba reads a cache only if it can also write to it.
RUN find /opt/daskcomplexity/lib/*/site-packages/daskcomplexity -name '*.py' -exec touch -d 2000-01-01 {} + \
    && daskcomplexity demo --json --measures mrca variation model duplicates nearest ho_basu >/dev/null \
    && chown -R 10001:10001 /var/cache/daskcomplexity

# A run writes only to /tmp and to that cache, so the rest can be mounted read-only.
ENV HOME=/tmp
WORKDIR /tmp
USER 10001:10001
ENTRYPOINT ["daskcomplexity"]
CMD ["--help"]
