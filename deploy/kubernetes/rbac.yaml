# The client and the workers reach the bucket by workload identity, so no key is stored. They have no role here.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: daskcomplexity-run
  annotations:
    # CHANGE. On GKE it is iam.gke.io/gcp-service-account, and on AKS azure.workload.identity/client-id.
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/daskcomplexity
automountServiceAccountToken: false
---
# The CronJob's pod alone has a token for the API server.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: daskcomplexity-launcher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: daskcomplexity-launcher
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs]
    verbs: [create]  # RBAC cannot limit this verb by name.
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs]
    resourceNames: [daskcomplexity-nightly]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [pods]
    resourceNames: [daskcomplexity-nightly-runner]
    verbs: [get]
  # The workers' names are not known beforehand, and their logs are kept after a failure.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: daskcomplexity-launcher
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: daskcomplexity-launcher
subjects:
  - kind: ServiceAccount
    name: daskcomplexity-launcher
