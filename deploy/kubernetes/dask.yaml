# Dask's settings for the client, the scheduler and the workers.
distributed:
  comm:
    # Each side must show a certificate from this authority, so use one that signs nothing else.
    require-encryption: true
    tls:
      ca-file: /tls/ca.crt
      client: &certificate {cert: /tls/tls.crt, key: /tls/tls.key}
      scheduler: *certificate
      worker: *certificate
  worker:
    # Tasks leave nothing to spill, and a paused worker would stay paused.
    memory: {target: false, spill: false, pause: false}
