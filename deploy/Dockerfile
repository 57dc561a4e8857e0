# From the repository's root:  docker build --file deploy/Dockerfile --tag daskcomplexity .
# The base needs Python 3.11 or later, with venv.
ARG BASE=python:3.13-slim
FROM ${BASE}

COPY pyproject.toml README.md /tmp/source/
COPY daskcomplexity /tmp/source/daskcomplexity
RUN python3 -m venv /opt/daskcomplexity \
    && /opt/daskcomplexity/bin/pip install --quiet --no-cache-dir '/tmp/source[s3]' \
    && rm -rf /tmp/source

# Compile now, for this builder's kind of CPU. The cache goes by the sources' times, of which a layer keeps only whole
# seconds. Python copies it to /tmp as it starts, because numba needs a cache that it can write to.
RUN packages=$(/opt/daskcomplexity/bin/python -c 'import site; print(site.getsitepackages()[0])') \
    && find "$packages/daskcomplexity" -name '*.py' -exec touch -d 2000-01-01 {} + \
    && NUMBA_CACHE_DIR=/opt/compiled /opt/daskcomplexity/bin/daskcomplexity demo --json \
        --measures mrca variation model duplicates nearest ho_basu >/dev/null \
    && echo 'import os; os.path.isdir("/tmp/numba") or os.system("cp -rn /opt/compiled/. /tmp/numba")' \
        >"$packages/compiled.pth"

# Everything that a run writes for itself goes under /tmp, so the rest can be mounted read-only.
ENV PATH=/opt/daskcomplexity/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /tmp
USER 10001:10001
ENTRYPOINT ["daskcomplexity"]
CMD ["--help"]
