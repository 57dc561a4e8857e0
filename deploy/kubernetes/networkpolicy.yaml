# A Dask scheduler or worker runs any code that reaches it, so only this namespace's Dask pods may reach one. Every pod
# may look up names. Whatever else no policy here allows is denied, in both directions.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: daskcomplexity
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: dask.org/cluster-name, operator: Exists}
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: daskcomplexity-dask
spec:
  podSelector: &dask-pods
    matchExpressions:
      - {key: dask.org/cluster-name, operator: Exists}
  policyTypes: [Egress]
  egress:
    - to: [{podSelector: *dask-pods}]
    - to:
        - ipBlock: {cidr: 203.0.113.0/24}  # CHANGE: the object store, and the token service of workload identity
      ports: [{port: 443, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: daskcomplexity-launcher
spec:
  podSelector:
    matchExpressions:
      - {key: batch.kubernetes.io/job-name, operator: Exists}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 192.0.2.1/32}  # CHANGE: the API server, from `kubectl get endpointslices --namespace default`
      ports: [{port: 443, protocol: TCP}, {port: 6443, protocol: TCP}]
