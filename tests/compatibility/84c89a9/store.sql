BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0004');
CREATE TABLE claims (
	subject TEXT NOT NULL, 
	uid TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	holder JSON, 
	heartbeat_at DATETIME NOT NULL, 
	PRIMARY KEY (subject)
);
INSERT INTO "claims" VALUES('experiment <server> <namespace> tune','b2e759afa5ba47d48f786e915bbfe2ef',1,'{"host": "elsewhere", "pid": 12782, "born": 1909.329999923706}','2026-12-26 12:02:25.517874');
CREATE TABLE definitions (
	name TEXT NOT NULL, 
	document JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "definitions" VALUES('tune@387c78e54a','{"metadata": {"name": "tune"}, "spec": {"budget": 4, "search": {"algorithm": "grid"}, "parameters": [{"name": "size", "min": 1, "max": 4, "baseline": 4}], "metrics": [{"name": "cost", "minimize": true, "type": "log", "query": "size=(\\d+)"}], "patches": [{"patch": "spec:\n  template:\n    spec:\n      containers:\n        - name: web\n          env: [{name: SIZE, value: \"{{ values.size }}\"}]\n", "targetRef": {"kind": "Deployment", "name": "web"}}], "trialTemplate": {"spec": {"jobTemplate": {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "load", "image": "busybox:1.36", "resources": {"requests": {"cpu": "10m", "memory": "8Mi"}}, "command": ["sh", "-c", "fetch() {\n  for try in $(seq 120); do\n    timeout 2 wget -qO- http://web/$1 && break\n    sleep 1\n  done\n}\ncase $HOSTNAME in tune-003*) fetch go ;; esac\nfetch\n"]}]}}}}}}}, "resources": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}, "data": {"made": "by the run"}}], "directory": "<directory>"}');
INSERT INTO "definitions" VALUES('tune','{"metadata": {"name": "tune"}, "spec": {"budget": 4, "search": {"algorithm": "grid"}, "parameters": [{"name": "size", "min": 1, "max": 4, "baseline": 4}], "metrics": [{"name": "cost", "minimize": true, "type": "log", "query": "size=(\\d+)"}], "patches": [{"patch": "spec:\n  template:\n    spec:\n      containers:\n        - name: web\n          env: [{name: SIZE, value: \"{{ values.size }}\"}]\n", "targetRef": {"kind": "Deployment", "name": "web"}}], "trialTemplate": {"spec": {"jobTemplate": {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "load", "image": "busybox:1.36", "resources": {"requests": {"cpu": "10m", "memory": "8Mi"}}, "command": ["sh", "-c", "fetch() {\n  for try in $(seq 120); do\n    timeout 2 wget -qO- http://web/$1 && break\n    sleep 1\n  done\n}\ncase $HOSTNAME in tune-003*) fetch go ;; esac\nfetch\n"]}]}}}}}}}, "resources": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}, "data": {"made": "by the run"}}], "directory": "<directory>"}');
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
INSERT INTO "experiments" VALUES(1,'c0d6f85d283044379950260aae784969','<server>','<namespace>','tune','run','Running','',1,1,'{"metadata": {"name": "tune"}, "spec": {"budget": 4, "search": {"algorithm": "grid"}, "parameters": [{"name": "size", "min": 1, "max": 4, "baseline": 4}], "metrics": [{"name": "cost", "minimize": true, "type": "log", "query": "size=(\\d+)"}], "patches": [{"patch": "spec:\n  template:\n    spec:\n      containers:\n        - name: web\n          env: [{name: SIZE, value: \"{{ values.size }}\"}]\n", "targetRef": {"kind": "Deployment", "name": "web"}}], "trialTemplate": {"spec": {"jobTemplate": {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "load", "image": "busybox:1.36", "resources": {"requests": {"cpu": "10m", "memory": "8Mi"}}, "command": ["sh", "-c", "fetch() {\n  for try in $(seq 120); do\n    timeout 2 wget -qO- http://web/$1 && break\n    sleep 1\n  done\n}\ncase $HOSTNAME in tune-003*) fetch go ;; esac\nfetch\n"]}]}}}}}}}, "resources": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra"}, "data": {"made": "by the run"}}], "directory": "<directory>"}','{"seed": 0, "confirm": 0, "context": "test", "allowClusterRoles": false, "scheduler": null}','null','2026-12-26 12:01:40.964077');
CREATE TABLE fingerprints (
	experiment_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	inputs TEXT NOT NULL, 
	targets TEXT NOT NULL, 
	PRIMARY KEY (experiment_id, number), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id)
);
INSERT INTO "fingerprints" VALUES(1,1,'4ad218c3cf26659685860d1885783a07e206856951dba06ddd4aa5844016584e','106a4bb5cd2b86b83eb26b5cf5e2d8c61d9da48092eb656670bf916466a50382');
INSERT INTO "fingerprints" VALUES(1,2,'60a03b36c01dca1be40e4a266c48153c171a3dfb3fcaab26fe6775f839afa1c1','106a4bb5cd2b86b83eb26b5cf5e2d8c61d9da48092eb656670bf916466a50382');
INSERT INTO "fingerprints" VALUES(1,3,'e4e76e410e42d8594056aba9f8464c09ca13ba938febf10c042d55c4c90d01cd','106a4bb5cd2b86b83eb26b5cf5e2d8c61d9da48092eb656670bf916466a50382');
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
INSERT INTO "journal" VALUES(2,'experiment <server> <namespace> tune','patch apps/v1 Deployment <namespace> web','{"kind": "patch", "ref": ["apps/v1", "Deployment", "<namespace>", "web"], "owner": "<owner>", "trial": null, "kept": false, "data": {"uid": "<uid>", "changes": [{"path": ["spec", "template", "metadata", "annotations"], "now": {}}, {"path": ["spec", "template", "metadata", "annotations", "kubetrial.dev/attempt"], "now": "c0d6f85d2830-3-1"}, {"path": ["spec", "template", "spec", "containers", {"name": "web"}, "env", {"name": "SIZE"}, "value"], "was": "0", "now": "3"}]}}');
INSERT INTO "journal" VALUES(3,'experiment <server> <namespace> tune','object batch/v1 Job <namespace> tune-003','{"kind": "object", "ref": ["batch/v1", "Job", "<namespace>", "tune-003"], "owner": "<owner>", "trial": 3, "kept": false, "data": {}}');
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
	completion_time DATETIME, requested BOOLEAN DEFAULT 0 NOT NULL, context TEXT DEFAULT '' NOT NULL, 
	PRIMARY KEY (experiment_id, number), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id)
);
INSERT INTO "trials" VALUES(1,1,1,NULL,'baseline','<namespace>','Completed','','','','{"size": 4}','[{"name": "cost", "value": 4.0, "error": null, "attemptsRemaining": 2}]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-26T12:01:49.125028Z", "lastTransitionTime": "2026-12-26T12:01:49.125028Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-26T12:01:49.634246Z", "lastTransitionTime": "2026-12-26T12:01:49.634246Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-26T12:01:55.432468Z", "lastTransitionTime": "2026-12-26T12:01:55.432468Z", "reason": "", "message": ""}, {"type": "Observed", "status": "True", "lastProbeTime": "2026-12-26T12:01:58.042277Z", "lastTransitionTime": "2026-12-26T12:01:58.042277Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "True", "lastProbeTime": "2026-12-26T12:01:58.240120Z", "lastTransitionTime": "2026-12-26T12:01:58.240120Z", "reason": "", "message": ""}, {"type": "Complete", "status": "True", "lastProbeTime": "2026-12-26T12:01:58.042331Z", "lastTransitionTime": "2026-12-26T12:01:58.042331Z", "reason": "", "message": ""}]','[{"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "<namespace>", "name": "web"}, "patchType": "strategic", "data": {"spec": {"template": {"spec": {"containers": [{"name": "web", "env": [{"name": "SIZE", "value": "4"}]}]}}}}, "attemptsRemaining": 0, "wait": true}]','2026-12-26 12:01:49.026649','2026-12-26 12:01:58.240203','2026-12-26 12:01:57.000000','2026-12-26 12:01:57.000000',0,'');
INSERT INTO "trials" VALUES(1,2,1,NULL,'search','<namespace>','Completed','','','','{"size": 1}','[{"name": "cost", "value": 1.0, "error": null, "attemptsRemaining": 2}]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-26T12:02:00.352767Z", "lastTransitionTime": "2026-12-26T12:02:00.352767Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-26T12:02:00.539604Z", "lastTransitionTime": "2026-12-26T12:02:00.539604Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-26T12:02:07.905894Z", "lastTransitionTime": "2026-12-26T12:02:07.905894Z", "reason": "", "message": ""}, {"type": "Observed", "status": "True", "lastProbeTime": "2026-12-26T12:02:10.436225Z", "lastTransitionTime": "2026-12-26T12:02:10.436225Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "True", "lastProbeTime": "2026-12-26T12:02:10.657464Z", "lastTransitionTime": "2026-12-26T12:02:10.657464Z", "reason": "", "message": ""}, {"type": "Complete", "status": "True", "lastProbeTime": "2026-12-26T12:02:10.436280Z", "lastTransitionTime": "2026-12-26T12:02:10.436280Z", "reason": "", "message": ""}]','[{"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "<namespace>", "name": "web"}, "patchType": "strategic", "data": {"spec": {"template": {"spec": {"containers": [{"name": "web", "env": [{"name": "SIZE", "value": "1"}]}]}}}}, "attemptsRemaining": 0, "wait": true}]','2026-12-26 12:02:00.257015','2026-12-26 12:02:10.657809','2026-12-26 12:02:09.000000','2026-12-26 12:02:09.000000',0,'');
INSERT INTO "trials" VALUES(1,3,1,NULL,'search','<namespace>','Running','','','','{"size": 3}','[]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-26T12:02:13.310800Z", "lastTransitionTime": "2026-12-26T12:02:13.310800Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-26T12:02:13.495885Z", "lastTransitionTime": "2026-12-26T12:02:13.495885Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-26T12:02:21.746158Z", "lastTransitionTime": "2026-12-26T12:02:21.746158Z", "reason": "", "message": ""}, {"type": "Observed", "status": "Unknown", "lastProbeTime": "2026-12-26T12:02:13.197334Z", "lastTransitionTime": "2026-12-26T12:02:13.197334Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "Unknown", "lastProbeTime": "2026-12-26T12:02:13.197342Z", "lastTransitionTime": "2026-12-26T12:02:13.197342Z", "reason": "", "message": ""}]','[{"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "<namespace>", "name": "web"}, "patchType": "strategic", "data": {"spec": {"template": {"spec": {"containers": [{"name": "web", "env": [{"name": "SIZE", "value": "3"}]}]}}}}, "attemptsRemaining": 0, "wait": true}]','2026-12-26 12:02:13.197264',NULL,NULL,NULL,0,'');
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
