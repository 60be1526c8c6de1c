BEGIN TRANSACTION;
CREATE TABLE claims (
	subject TEXT NOT NULL, 
	uid TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	holder JSON, 
	heartbeat_at DATETIME NOT NULL, 
	PRIMARY KEY (subject)
);
INSERT INTO "claims" VALUES('experiment <server> <namespace> tune','814f1b27bde5448c9c271aceb46c306e',1,'{"host": "elsewhere", "pid": 8253, "born": 235.64000010490417}','2026-12-30 06:23:08.964319');
CREATE TABLE definitions (
	name TEXT NOT NULL, 
	document JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "definitions" VALUES('tune@24fa7e2c0a','{"metadata": {"name": "tune"}, "spec": {"budget": 4, "search": {"algorithm": "grid"}, "parameters": [{"name": "size", "min": 1, "max": 4, "baseline": 4}], "metrics": [{"name": "cost", "minimize": true, "type": "log", "query": "size=(\\d+)"}], "patches": [{"patch": "spec:\n  template:\n    spec:\n      containers:\n        - name: web\n          env: [{name: SIZE, value: \"{{ values.size }}\"}]\n", "targetRef": {"kind": "Deployment", "name": "web"}}], "trialTemplate": {"spec": {"jobTemplate": {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "load", "image": "busybox:1.36", "resources": {"requests": {"cpu": "10m", "memory": "8Mi"}}, "command": ["sh", "-c", "fetch() {\n  for try in $(seq 120); do\n    timeout 2 wget -qO- http://web/$1 && break\n    sleep 1\n  done\n}\ncase $HOSTNAME in tune-003*) fetch go ;; esac\nfetch\n"]}]}}}}}}}, "resources": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}, "data": {"made": "by the run"}}], "directory": "<directory>"}');
INSERT INTO "definitions" VALUES('tune','{"metadata": {"name": "tune"}, "spec": {"budget": 4, "search": {"algorithm": "grid"}, "parameters": [{"name": "size", "min": 1, "max": 4, "baseline": 4}], "metrics": [{"name": "cost", "minimize": true, "type": "log", "query": "size=(\\d+)"}], "patches": [{"patch": "spec:\n  template:\n    spec:\n      containers:\n        - name: web\n          env: [{name: SIZE, value: \"{{ values.size }}\"}]\n", "targetRef": {"kind": "Deployment", "name": "web"}}], "trialTemplate": {"spec": {"jobTemplate": {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "load", "image": "busybox:1.36", "resources": {"requests": {"cpu": "10m", "memory": "8Mi"}}, "command": ["sh", "-c", "fetch() {\n  for try in $(seq 120); do\n    timeout 2 wget -qO- http://web/$1 && break\n    sleep 1\n  done\n}\ncase $HOSTNAME in tune-003*) fetch go ;; esac\nfetch\n"]}]}}}}}}}, "resources": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}, "data": {"made": "by the run"}}], "directory": "<directory>"}');
INSERT INTO "definitions" VALUES('@saved:tune@24fa7e2c0a <server> <namespace>','{"version": "tune@24fa7e2c0a", "cluster": "<server>", "namespace": "<namespace>", "at": "2026-12-30T06:22:36.256357Z"}');
CREATE TABLE experiments (
	id INTEGER NOT NULL, 
	uid TEXT NOT NULL, 
	cluster TEXT NOT NULL, 
	namespace TEXT NOT NULL, 
	name TEXT NOT NULL, 
	wanted TEXT NOT NULL, 
	phase TEXT NOT NULL, 
	message TEXT NOT NULL, 
	round INTEGER NOT NULL, 
	generation INTEGER NOT NULL, 
	definition JSON NOT NULL, 
	settings JSON NOT NULL, 
	recommendation JSON, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT one_round UNIQUE (name, namespace, cluster, round)
);
INSERT INTO "experiments" VALUES(1,'6c6c20450fff41b28cfda0db4ca4736a','<server>','<namespace>','tune','run','Running','',1,1,'{"metadata": {"name": "tune"}, "spec": {"budget": 4, "search": {"algorithm": "grid"}, "parameters": [{"name": "size", "min": 1, "max": 4, "baseline": 4}], "metrics": [{"name": "cost", "minimize": true, "type": "log", "query": "size=(\\d+)"}], "patches": [{"patch": "spec:\n  template:\n    spec:\n      containers:\n        - name: web\n          env: [{name: SIZE, value: \"{{ values.size }}\"}]\n", "targetRef": {"kind": "Deployment", "name": "web"}}], "trialTemplate": {"spec": {"jobTemplate": {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "load", "image": "busybox:1.36", "resources": {"requests": {"cpu": "10m", "memory": "8Mi"}}, "command": ["sh", "-c", "fetch() {\n  for try in $(seq 120); do\n    timeout 2 wget -qO- http://web/$1 && break\n    sleep 1\n  done\n}\ncase $HOSTNAME in tune-003*) fetch go ;; esac\nfetch\n"]}]}}}}}}}, "resources": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}, "data": {"made": "by the run"}}], "directory": "<directory>"}','{"seed": 0, "confirm": 0, "context": "test", "allowClusterRoles": false, "scheduler": null, "fileBudget": null}','null','2026-12-30 06:22:54.902743');
CREATE TABLE fingerprints (
	experiment_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	inputs TEXT NOT NULL, 
	targets TEXT NOT NULL, 
	PRIMARY KEY (experiment_id, number), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id)
);
INSERT INTO "fingerprints" VALUES(1,1,'490281c5369e8e803e6e0f460c1d08e85c7b693c0d9a2a7cb04f6c97ec92e201','e2de289d911ad9a9abe36c71a0d62e84b74804fe63dcf27c74c12e1171c92c2a');
INSERT INTO "fingerprints" VALUES(1,2,'6be9e3775690cea84af02ba42d1a1620dee7cf469d7afd3e24cca8ae08a83586','e2de289d911ad9a9abe36c71a0d62e84b74804fe63dcf27c74c12e1171c92c2a');
INSERT INTO "fingerprints" VALUES(1,3,'32c9c43ccea89de4fe88cead88f60dfc7209f741571e6198043e3d5feabf3677','e2de289d911ad9a9abe36c71a0d62e84b74804fe63dcf27c74c12e1171c92c2a');
CREATE TABLE hostings (
	cluster TEXT NOT NULL, 
	namespace TEXT NOT NULL, 
	name TEXT NOT NULL, 
	uid TEXT NOT NULL, 
	target TEXT NOT NULL, 
	failure TEXT NOT NULL, 
	experiment TEXT NOT NULL, 
	wanted TEXT NOT NULL, 
	phase TEXT NOT NULL, 
	message TEXT NOT NULL, 
	context TEXT, 
	desired JSON NOT NULL, 
	traces JSON NOT NULL, 
	serving JSON, 
	previous JSON, 
	PRIMARY KEY (cluster, namespace, name)
);
CREATE TABLE journal (
	id INTEGER NOT NULL, 
	subject TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	entry JSON NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT one_entry UNIQUE (subject, "key")
);
INSERT INTO "journal" VALUES(1,'experiment <server> <namespace> tune','object v1 ConfigMap <namespace> extra','{"kind": "object", "ref": ["v1", "ConfigMap", "<namespace>", "extra"], "owner": "<owner>", "trial": null, "kept": false, "data": {}}');
INSERT INTO "journal" VALUES(2,'experiment <server> <namespace> tune','patch apps/v1 Deployment <namespace> web','{"kind": "patch", "ref": ["apps/v1", "Deployment", "<namespace>", "web"], "owner": "<owner>", "trial": null, "kept": false, "data": {"uid": "<uid>", "owners": [{"manager": "kubectl-create", "operation": "Update", "apiVersion": "apps/v1", "time": "2026-12-30T06:22:31Z", "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:template": {"f:spec": {"f:containers": {"k:{\"name\":\"web\"}": {"f:env": {"k:{\"name\":\"SIZE\"}": {"f:value": {}}}}}}}}}}], "changes": [{"path": ["spec", "template", "metadata", "annotations"], "now": {}}, {"path": ["spec", "template", "metadata", "annotations", "cluster-autoscaler.kubernetes.io/safe-to-evict"], "now": "false"}, {"path": ["spec", "template", "metadata", "annotations", "karpenter.sh/do-not-disrupt"], "now": "true"}, {"path": ["spec", "template", "metadata", "annotations", "kubetrial.dev/attempt"], "now": "6c6c20450fff-3-1"}, {"path": ["spec", "template", "spec", "containers", {"name": "web"}, "env", {"name": "SIZE"}, "value"], "was": "0", "now": "3"}]}}');
INSERT INTO "journal" VALUES(3,'experiment <server> <namespace> tune','object batch/v1 Job <namespace> tune-003','{"kind": "object", "ref": ["batch/v1", "Job", "<namespace>", "tune-003"], "owner": "<owner>", "trial": 3, "kept": false, "data": {}}');
CREATE TABLE kubetrial_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT kubetrial_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "kubetrial_version" VALUES('0005');
CREATE TABLE trials (
	experiment_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	attempt INTEGER NOT NULL, 
	fault TEXT, 
	role TEXT NOT NULL, 
	namespace TEXT NOT NULL, 
	phase TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	message TEXT NOT NULL, 
	logs TEXT NOT NULL, 
	assignments JSON NOT NULL, 
	"values" JSON NOT NULL, 
	conditions JSON NOT NULL, 
	patch_operations JSON NOT NULL, 
	started_at DATETIME, 
	finished_at DATETIME, 
	start_time DATETIME, 
	completion_time DATETIME, requested BOOLEAN DEFAULT 0 NOT NULL, context TEXT DEFAULT '' NOT NULL, usage JSON, pod_counts JSON, startup_seconds FLOAT, 
	PRIMARY KEY (experiment_id, number), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id)
);
INSERT INTO "trials" VALUES(1,1,1,NULL,'baseline','<namespace>','Completed','','','','{"size": 4}','[{"name": "cost", "value": 4.0, "error": null, "attemptsRemaining": 2}]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-30T06:22:57.299333Z", "lastTransitionTime": "2026-12-30T06:22:57.299333Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-30T06:22:57.406552Z", "lastTransitionTime": "2026-12-30T06:22:57.406552Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-30T06:23:00.130726Z", "lastTransitionTime": "2026-12-30T06:23:00.130726Z", "reason": "", "message": ""}, {"type": "Observed", "status": "True", "lastProbeTime": "2026-12-30T06:23:01.031989Z", "lastTransitionTime": "2026-12-30T06:23:01.031989Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "True", "lastProbeTime": "2026-12-30T06:23:01.080912Z", "lastTransitionTime": "2026-12-30T06:23:01.080912Z", "reason": "", "message": ""}, {"type": "Complete", "status": "True", "lastProbeTime": "2026-12-30T06:23:01.032039Z", "lastTransitionTime": "2026-12-30T06:23:01.032039Z", "reason": "", "message": ""}]','[{"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "<namespace>", "name": "web"}, "patchType": "strategic", "data": {"spec": {"template": {"spec": {"containers": [{"name": "web", "env": [{"name": "SIZE", "value": "4"}]}]}}}}, "attemptsRemaining": 0, "wait": true}]','2026-12-30 06:22:57.275172','2026-12-30 06:23:01.080979','2026-12-30 06:23:00.000000','2026-12-30 06:23:00.000000',0,'','[{"workload": "web", "kind": "Deployment", "container": "web", "cpuMillicores": 1.92, "peakMemoryMiB": 2.72, "throttledShare": 0.0, "memoryGrowthMiBPerMinute": null, "oomKilled": false, "cpuRequestMillicores": null, "memoryRequestMiB": null, "source": "exec"}]','[{"workload": "web", "kind": "Deployment", "mean": 1.0, "min": 1, "max": 1, "podSeconds": 0.0}]',1.0);
INSERT INTO "trials" VALUES(1,2,1,NULL,'search','<namespace>','Completed','','','','{"size": 1}','[{"name": "cost", "value": 1.0, "error": null, "attemptsRemaining": 2}]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-30T06:23:01.463759Z", "lastTransitionTime": "2026-12-30T06:23:01.463759Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-30T06:23:01.506638Z", "lastTransitionTime": "2026-12-30T06:23:01.506638Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-30T06:23:04.205659Z", "lastTransitionTime": "2026-12-30T06:23:04.205659Z", "reason": "", "message": ""}, {"type": "Observed", "status": "True", "lastProbeTime": "2026-12-30T06:23:05.050588Z", "lastTransitionTime": "2026-12-30T06:23:05.050588Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "True", "lastProbeTime": "2026-12-30T06:23:05.096568Z", "lastTransitionTime": "2026-12-30T06:23:05.096568Z", "reason": "", "message": ""}, {"type": "Complete", "status": "True", "lastProbeTime": "2026-12-30T06:23:05.050677Z", "lastTransitionTime": "2026-12-30T06:23:05.050677Z", "reason": "", "message": ""}]','[{"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "<namespace>", "name": "web"}, "patchType": "strategic", "data": {"spec": {"template": {"spec": {"containers": [{"name": "web", "env": [{"name": "SIZE", "value": "1"}]}]}}}}, "attemptsRemaining": 0, "wait": true}]','2026-12-30 06:23:01.442431','2026-12-30 06:23:05.096625','2026-12-30 06:23:04.000000','2026-12-30 06:23:04.000000',0,'','[{"workload": "web", "kind": "Deployment", "container": "web", "cpuMillicores": 1.58, "peakMemoryMiB": 2.75, "throttledShare": 0.0, "memoryGrowthMiBPerMinute": null, "oomKilled": false, "cpuRequestMillicores": null, "memoryRequestMiB": null, "source": "exec"}]','[{"workload": "web", "kind": "Deployment", "mean": 1.0, "min": 1, "max": 1, "podSeconds": 0.0}]',0.0);
INSERT INTO "trials" VALUES(1,3,1,NULL,'search','<namespace>','Running','','','','{"size": 3}','[]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-30T06:23:05.393376Z", "lastTransitionTime": "2026-12-30T06:23:05.393376Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-30T06:23:05.446114Z", "lastTransitionTime": "2026-12-30T06:23:05.446114Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-30T06:23:08.239329Z", "lastTransitionTime": "2026-12-30T06:23:08.239329Z", "reason": "", "message": ""}, {"type": "Observed", "status": "Unknown", "lastProbeTime": "2026-12-30T06:23:05.382219Z", "lastTransitionTime": "2026-12-30T06:23:05.382219Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "Unknown", "lastProbeTime": "2026-12-30T06:23:05.382230Z", "lastTransitionTime": "2026-12-30T06:23:05.382230Z", "reason": "", "message": ""}]','[{"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "<namespace>", "name": "web"}, "patchType": "strategic", "data": {"spec": {"template": {"spec": {"containers": [{"name": "web", "env": [{"name": "SIZE", "value": "3"}]}]}}}}, "attemptsRemaining": 0, "wait": true}]','2026-12-30 06:23:05.382138',NULL,NULL,NULL,0,'',NULL,NULL,NULL);
CREATE TABLE warrants (
	id TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	doing TEXT NOT NULL, 
	terms JSON NOT NULL, 
	holder JSON, 
	beats INTEGER NOT NULL, 
	recalled BOOLEAN NOT NULL, 
	ended BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
CREATE INDEX ix_fingerprints_inputs ON fingerprints (inputs);
COMMIT;
