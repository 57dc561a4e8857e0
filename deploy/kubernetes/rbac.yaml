# The CronJob's pod alone has a token. Dask's pods have none.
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
    resources: [pods, pods/log]
    resourceNames: [daskcomplexity-nightly-runner]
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
