{{- define "tideline.recommenderArgs" }}
- --recommender-name={{ .Values.recommender.name }}
{{ include "tideline.rolloutArgs" . }}
{{- end }}

{{- if .Values.recommender.enabled }}
{{ include "tideline.deployment" (dict "root" . "part" "recommender" "binary" "vpa-recommender" "daemon" true
  "args" (include "tideline.recommenderArgs" .)) }}
{{- end }}
