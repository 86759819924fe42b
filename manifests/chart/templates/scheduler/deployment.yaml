{{- define "tideline.schedulerArgs" }}
- --config=/etc/tideline/config/config.yaml
- --secure-port={{ .Values.scheduler.ports.https }}
{{- end }}

{{- if .Values.scheduler.enabled }}
{{ include "tideline.deployment" (dict "root" . "part" "scheduler" "binary" "scheduler"
  "args" (include "tideline.schedulerArgs" .) "configMap" "tideline-scheduler") }}
{{- end }}
