{{/* The labels of one component. Takes the root context and the component's name. */}}
{{- define "fabricbench.labels" -}}
app.kubernetes.io/name: fabricbench
app.kubernetes.io/instance: {{ (index . 0).Release.Name }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "fabricbench.image" -}}
{{ required "set image to one that you built from deploy/Dockerfile" .Values.image }}
{{- end }}

{{- define "fabricbench.serviceUrl" -}}
https://{{ .Release.Name }}-controller.{{ .Release.Namespace }}.svc:7400
{{- end }}
