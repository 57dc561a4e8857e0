# Needs the Dask Kubernetes operator, and a folder tls/ that holds ca.crt, tls.crt and tls.key.
#   kubectl apply --kustomize deploy/kubernetes
#   kubectl --namespace daskcomplexity create secret generic daskcomplexity-tls --from-file tls/
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: daskcomplexity
resources:
  - namespace.yaml
  - rbac.yaml
  - networkpolicy.yaml
  - cronjob.yaml
configMapGenerator:
  - name: daskcomplexity
    files: [job.toml, dask.yaml, daskjob.yaml, launch.py]
generatorOptions:
  disableNameSuffixHash: true  # daskjob.yaml names it.
