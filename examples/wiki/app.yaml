# MediaWiki on MariaDB. The passwords are throwaway values, for a test cluster only.
apiVersion: v1
kind: Secret
metadata: {name: wiki}
stringData: {MARIADB_ROOT_PASSWORD: root-test-only, PASSWORD: wiki-test-only}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: wiki}
data:
  mariadb.sh: |
    set -e -- --no-defaults --datadir=/data/mysql --skip-name-resolve --innodb-buffer-pool-size=32M \
      --innodb-log-file-size=8M
    if [ ! -d /data/mysql ]; then
      mariadb-install-db "$@" --skip-test-db --auth-root-authentication-method=normal >/dev/null
      mariadbd "$@" --bootstrap <<END
    flush privileges;
    drop user if exists root@'127.0.0.1', root@'::1';
    alter user root@localhost identified by '$MARIADB_ROOT_PASSWORD';
    create user root@'%' identified by '$MARIADB_ROOT_PASSWORD';
    grant all on *.* to root@'%';
    create database wiki;
    create user wiki identified by '$PASSWORD';
    grant all on wiki.* to wiki;
    END
    fi
    exec mariadbd "$@" --socket=/tmp/mysql.sock
  install.sh: |
    set -e
    until nc mariadb 3306 </dev/null >/dev/null; do sleep 1; done
    if [ ! -s /data/LocalSettings.php ]; then
      php /wiki/maintenance/install.php --confpath /data --dbserver mariadb \
        --dbname wiki --dbuser wiki --dbpass "$PASSWORD" --server http://wiki:8080 --scriptpath '' \
        --pass "$PASSWORD" --skins Vector Wiki Admin
      echo '$wgRateLimits = []; $wgMainCacheType = CACHE_ACCEL;' >>/data/LocalSettings.php
    fi
---
apiVersion: v1
kind: Service
metadata: {name: mariadb}
spec:
  selector: {app: mariadb}
  ports: [{name: mysql, port: 3306}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mariadb}
spec:
  serviceName: mariadb
  selector: {matchLabels: {app: mariadb}}
  template:
    metadata: {labels: {app: mariadb}}
    spec:
      initContainers:
      - name: own
        image: busybox:1.36
        command: [chown, "65534", /data]
        volumeMounts: [{name: data, mountPath: /data}]
      containers:
      - name: mariadb
        image: mariadb:10.11
        command: [sh, /config/mariadb.sh]
        securityContext: {runAsUser: 65534}
        envFrom: [{secretRef: {name: wiki}}]
        ports: [{name: mysql, containerPort: 3306}]
        readinessProbe: {tcpSocket: {port: mysql}, periodSeconds: 3}
        resources:
          requests: {cpu: 50m, memory: 512Mi}
          limits: {memory: 1Gi}
        volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: wiki}}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: wiki}
spec:
  selector: {app: wiki}
  ports: [{name: http, port: 8080}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: wiki}
spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: wiki}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: wiki}}
  template:
    metadata: {labels: {app: wiki}}
    spec:
      terminationGracePeriodSeconds: 5
      initContainers:
      - name: install
        image: localhost/mediawiki:1.39
        command: [sh, /config/install.sh]
        envFrom: [{secretRef: {name: wiki}}]
        volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
      containers:
      - name: wiki
        image: localhost/mediawiki:1.39
        command: [php, -S, "0.0.0.0:8080", -t, /wiki]
        env:
        - {name: MW_CONFIG_FILE, value: /data/LocalSettings.php}
        - {name: PHP_CLI_SERVER_WORKERS, value: "3"}
        ports: [{name: http, containerPort: 8080}]
        readinessProbe: {tcpSocket: {port: http}, periodSeconds: 2}
        resources:
          requests: {cpu: 300m, memory: 1Gi}
          limits: {cpu: "1", memory: 1536Mi}
        volumeMounts: [{name: data, mountPath: /data}]
      volumes:
      - {name: data, persistentVolumeClaim: {claimName: wiki}}
      - {name: config, configMap: {name: wiki}}
