{{- if .Values.scheduler.enabled }}
{{- $id := list . "scheduler" }}
{{ include "tideline.serviceAccount" $id }}
---
{{ include "tideline.clusterRoleBinding" (append $id "system:kube-scheduler") }}
---
{{ include "tideline.clusterRoleBinding" (append $id "system:volume-scheduler") }}
---
{{ include "tideline.delegatedAuth" $id }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tideline.clusterMetadata" $id }}
rules:
- {apiGroups: [tideline.dev], resources: [tierpools, elasticworkloads], verbs: [list, watch]}
---
{{ include "tideline.clusterRoleBinding" $id }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "tideline.metadata" $id }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [tideline-scheduler], verbs: [get, update]}
---
{{ include "tideline.roleBinding" $id }}
{{- end }}
