apiVersion: v1
kind: Namespace
metadata:
  name: tideline-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
