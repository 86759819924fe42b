# Settings of crd-ref-docs, which writes docs/api.md.
processor:
  ignoreTypes: ["\\.(ElasticWorkload|TierPool|SizingCheckpoint)List$", "\\.(Pin|DrainPhase)$"]
  ignoreFields: ["TypeMeta$", "Duration\\.Duration$"]
render:
  kubernetesVersion: "1.37"
