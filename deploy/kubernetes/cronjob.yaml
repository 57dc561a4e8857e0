apiVersion: batch/v1
kind: CronJob
metadata:
  name: daskcomplexity
spec:
  schedule: "0 2 * * *"  # CHANGE
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  failedJobsHistoryLimit: 7  # A failed Job's pod has the logs of the client, the scheduler and the workers.
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 72000  # CHANGE: the longest that a run and its retries may take
      podReplacementPolicy: Failed
      podFailurePolicy:
        rules:
          # Bad input (2) and drift or a limit on hardness (3) would be the same on a retry.
          - action: FailJob
            onExitCodes: {containerName: launcher, operator: In, values: [2, 3]}
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: daskcomplexity-launcher
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: launcher
              image: daskcomplexity:0.3.0  # CHANGE, and in daskjob.yaml
              command: [python, /config/launch.py, /config/daskjob.yaml, /var/run/secrets/kubernetes.io/serviceaccount]
              env:
                - name: JOB_NAME
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
              resources:
                requests: {cpu: 50m, memory: 128Mi}
                limits: {memory: 128Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /config, readOnly: true}
          volumes:
            - name: config
              configMap: {name: daskcomplexity}
