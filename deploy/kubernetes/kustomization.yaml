# Needs the Dask Kubernetes operator.
#   kubectl apply --kustomize deploy/kubernetes
#   kubectl --namespace daskcomplexity create secret generic daskcomplexity-s3 --from-env-file s3.env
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
    files: [job.toml, daskjob.yaml, launch.py]
generatorOptions:
  disableNameSuffixHash: true  # daskjob.yaml names it.
