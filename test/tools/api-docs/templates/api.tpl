{{- define "gvList" -}}
<!-- Written from internal/api by make generate. DO NOT EDIT. -->
# API reference
{{ range $gv := . }}
The resources of `{{ $gv.GroupVersionString }}` are {{ range $i, $kind := $gv.SortedKinds }}{{ if $i }}, {{ end }}{{ $gv.TypeForKind $kind | markdownRenderTypeLink }}{{ end }}.
The API server fills in no defaults, so what GitOps tools read back is what they wrote: a field's description says what
leaving it out means. `kubectl explain elasticworkload.spec` gives the same text.
{{ range $gv.SortedTypes }}{{ if .GVK }}{{ template "type" . }}{{ end }}{{ end }}
{{- range $gv.SortedTypes }}{{ if and (not .GVK) (markdownShouldRenderType .) }}{{ template "type" . }}{{ end }}{{ end }}
{{- end }}
{{- end }}

{{- define "type" }}
## {{ .Name }}

{{ .Doc | trim }}
{{ if .EnumValues }}
Values: {{ range $i, $value := .EnumValues }}{{ if $i }}, {{ end }}`{{ $value.Name }}`{{ end }}.
{{ end }}
{{- if .Members }}
| Field | Type | Description | Rules |
|---|---|---|---|
{{- range .Members }}{{ if ne .Name "metadata" }}
| `{{ .Name }}` | {{ markdownRenderType .Type | replace "integer array" "bytes" }} | {{ .Doc | trim | replace "\n" " " | replace "|" "\\|" }} | {{ template "rules" .Validation }} |
{{- end }}{{ end }}
{{ end }}
{{- end }}

{{- define "rules" }}
{{- if not (has "Optional: {}" .) }}required<br>{{ end }}
{{- range . }}{{ if not (regexMatch "^(Optional|Required|Type|items:XInt)" .) }}{{ replace "|" "\\|" . }}<br>{{ end }}{{ end }}
{{- end }}
