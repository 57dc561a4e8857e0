# A Dask scheduler or worker runs any code that reaches it, so only this namespace's Dask pods may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: daskcomplexity
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: dask.org/cluster-name, operator: Exists}
