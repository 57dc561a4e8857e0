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
      automountServiceAccountToken: false
      securityContext: &non-root
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: client
          image: &image daskcomplexity:0.3.0  # CHANGE, and in cronjob.yaml
          command: [daskcomplexity]
          args: [analyze, --config, /config/job.toml]  # The operator sets DASK_SCHEDULER_ADDRESS.
          envFrom: &credentials
            - secretRef: {name: daskcomplexity-s3}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - &tmp-mount {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - &tmp {name: tmp, emptyDir: {}}
        - name: config
          configMap: {name: daskcomplexity}
  cluster:
    spec:
      worker:
        replicas: 2  # CHANGE
        spec:
          automountServiceAccountToken: false
          securityContext: *non-root
          containers:
            - name: worker
              image: *image
              command: [dask]
              args:
                - worker
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=$(THREADS)
                - --memory-limit=$(MEMORY_BYTES)
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
              env:
                # Dask's limits are read from the pod's requests, so the two cannot differ.
                - name: THREADS
                  valueFrom:
                    resourceFieldRef: {resource: requests.cpu}
                - name: MEMORY_BYTES
                  valueFrom:
                    resourceFieldRef: {resource: requests.memory}
                # Tasks leave nothing to spill, and a paused worker would stay paused.
                - {name: DASK_DISTRIBUTED__WORKER__MEMORY__TARGET, value: "False"}
                - {name: DASK_DISTRIBUTED__WORKER__MEMORY__SPILL, value: "False"}
                - {name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False"}
              envFrom: *credentials
              resources:
                requests: {cpu: "1", memory: &worker-memory 2Gi}  # CHANGE: from `daskcomplexity plan`
                limits: {memory: *worker-memory}
              securityContext: *unprivileged
              volumeMounts: [*tmp-mount]
          volumes: [*tmp]
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *non-root
          containers:
            - name: scheduler
              image: *image
              command: [dask]
              args: [scheduler, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              resources:
                requests: {cpu: 500m, memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext: *unprivileged
              volumeMounts: [*tmp-mount]
          volumes: [*tmp]
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: daskcomplexity  # The DaskJob's name.
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
