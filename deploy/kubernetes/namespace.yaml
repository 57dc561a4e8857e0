# Whoever can create a DaskJob can run any pod in its namespace, so these jobs get a separate namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: daskcomplexity
  labels:
    pod-security.kubernetes.io/enforce: restricted
