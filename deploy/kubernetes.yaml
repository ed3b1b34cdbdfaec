# One bot. For another, copy this file and replace "dip". It expects a ConfigMap and a Secret, both named livebot-dip,
# and a config whose state_dir is /var/lib/livebot/state.
apiVersion: v1
kind: Service
metadata:
  name: livebot-dip
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a bot that is unwell is the one whose metrics matter
  selector:
    app.kubernetes.io/name: livebot
    app.kubernetes.io/instance: dip
  ports:
    - name: web
      port: 8080
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: livebot-dip
spec:
  serviceName: livebot-dip
  replicas: 1 # never more: each replica would trade the same account
  podManagementPolicy: Parallel # so that an update can replace a pod that is not ready
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: livebot
      app.kubernetes.io/instance: dip
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: livebot
          image: registry.example.com/livebot:0.2.0
          env:
            - name: LIVEBOT_API_KEY_FILE
              value: /run/secrets/livebot/LIVEBOT_API_KEY
            - name: LIVEBOT_API_SECRET_FILE
              value: /run/secrets/livebot/LIVEBOT_API_SECRET
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: # no CPU limit: throttling would delay orders
            requests:
              cpu: 500m
              memory: 512Mi
            limits:
              memory: 2Gi
          # The probes name the state folder, so that a slip in the ConfigMap cannot get a running bot killed.
          startupProbe: # allows an hour for an exchange that is down
            exec:
              command: &alive [livebot, health, /var/lib/livebot/state, --alive]
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 360
          livenessProbe:
            exec:
              command: *alive
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            exec:
              command: [livebot, health, /var/lib/livebot/state]
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - { name: state, mountPath: /var/lib/livebot }
            - { name: config, mountPath: /etc/livebot, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/livebot, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap:
            name: livebot-dip
        - name: secrets
          secret:
            secretName: livebot-dip
            defaultMode: 288 # 0440
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOncePod]
        resources:
          requests:
            storage: 10Gi
