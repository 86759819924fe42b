apiVersion: v2
name: tideline
description: Sizes, places and retires the pods of lag-sensitive data workloads
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.35.0-0"
