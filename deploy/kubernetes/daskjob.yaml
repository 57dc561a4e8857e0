# The run that the CronJob starts. To start one now, after applying the kustomization:
#   kubectl --namespace daskcomplexity create --filename daskjob.yaml
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: daskcomplexity
spec:
  job:
    spec:
      restartPolicy: Never
      # The account gives access to the bucket, and has no rights in Kubernetes.
      serviceAccountName: daskcomplexity-run
      automountServiceAccountToken: false
      securityContext: &non-root
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # The image's compiled code is copied to a volume, because numba reads only a cache that it can write to.
      initContainers: &copy-compiled-code
        - name: compiled-code
          image: &image daskcomplexity:0.3.0  # CHANGE, and in cronjob.yaml
          command: [cp, -r, /var/cache/daskcomplexity/., /copy]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 64Mi}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: compiled, mountPath: /copy}
      containers:
        - name: client
          image: *image
          command: [daskcomplexity]
          # The operator's own address for the scheduler has no TLS. The Service is named after the DaskJob.
          args: [analyze, --config, /config/job.toml, --scheduler, &scheduler "tls://daskcomplexity-scheduler:8786"]
          env:
            - &dask-config {name: DASK_CONFIG, value: /config/dask.yaml}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: *unprivileged
          volumeMounts: &mounts
            - {name: tmp, mountPath: /tmp}
            - {name: compiled, mountPath: /var/cache/daskcomplexity}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes: &volumes
        - {name: tmp, emptyDir: {}}
        - {name: compiled, emptyDir: {}}
        - name: config
          configMap: {name: daskcomplexity}
        - name: tls
          secret: {secretName: daskcomplexity-tls, defaultMode: 0440}
  cluster:
    spec:
      worker:
        replicas: 2  # CHANGE
        spec:
          serviceAccountName: daskcomplexity-run
          automountServiceAccountToken: false
          securityContext: *non-root
          initContainers: *copy-compiled-code
          containers:
            - name: worker
              image: *image
              command: [dask]
              args:
                - worker
                - *scheduler
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=$(THREADS)
                - --memory-limit=$(MEMORY_BYTES)
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
              env:
                - *dask-config
                # Dask's limits are read from the pod's requests, so the two cannot differ.
                - name: THREADS
                  valueFrom:
                    resourceFieldRef: {resource: requests.cpu}
                - name: MEMORY_BYTES
                  valueFrom:
                    resourceFieldRef: {resource: requests.memory}
                # With these, glibc keeps up to 16 MB of freed memory for reuse, which saves a third of a run.
                - {name: MALLOC_MMAP_THRESHOLD_, value: "4194304"}
                - {name: MALLOC_TRIM_THRESHOLD_, value: "16777216"}
              resources:
                requests: {cpu: "1", memory: &worker-memory 2Gi}  # CHANGE: from `daskcomplexity plan`
                limits: {memory: *worker-memory}
              securityContext: *unprivileged
              volumeMounts: *mounts
          volumes: *volumes
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *non-root
          containers:
            - name: scheduler
              image: *image
              command: [dask]
              args: [scheduler, --protocol=tls, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
              env: [*dask-config]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              resources:
                requests: {cpu: 500m, memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext: *unprivileged
              volumeMounts: *mounts
          volumes: *volumes
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: daskcomplexity  # The DaskJob's name.
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
