# Whoever can create a DaskJob can run any pod in its namespace, so it has one of its own.
apiVersion: v1
kind: Namespace
metadata:
  name: daskcomplexity
  labels:
    pod-security.kubernetes.io/enforce: restricted
