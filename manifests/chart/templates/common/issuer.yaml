{{- if and .Values.tls.certManager.enabled (not .Values.tls.certManager.issuerRef) }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "tideline.metadata" (list . "issuer" "tideline") }}
spec:
  selfSigned: {}
{{- end }}
