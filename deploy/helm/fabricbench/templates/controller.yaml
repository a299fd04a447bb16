{{- with .Values.controller }}
{{- if .enabled }}
{{- $labels := include "fabricbench.labels" (list $ "controller") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-controller
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ .serviceType }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - { name: https, port: 7400 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $.Release.Name }}-controller
  labels: {{- $labels | nindent 4 }}
spec:
  # A database has one controller.
  replicas: 1
  serviceName: {{ $.Release.Name }}-controller
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7400
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: controller
          image: {{ include "fabricbench.image" $ | quote }}
          args:
            - serve
            - --listen=0.0.0.0:7400
            - --data=/data/controller
            - --log-format=json
            - {{ print "--public-url=" (.publicUrl | default (include "fabricbench.serviceUrl" $)) | quote }}
            {{- if .tlsSecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
          {{- with .envSecret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          ports:
            - { name: https, containerPort: 7400 }
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          resources: {{ toJson .resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
      {{- with .tlsSecret }}
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: {{ quote . }} }
      {{- end }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote .storage }} }
{{- end }}
{{- end }}
