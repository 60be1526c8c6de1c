-- A store as the first format has it. Never change this file: add one for each new format.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE claims (
	subject TEXT NOT NULL, 
	uid TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	holder JSON, 
	heartbeat_at DATETIME NOT NULL, 
	PRIMARY KEY (subject)
);
INSERT INTO "claims" VALUES('experiment local  tune','f6f3f5a4c68944c0a87ff2d83763a555',2,NULL,'2026-12-25 12:44:47.356880');
CREATE TABLE definitions (
	name TEXT NOT NULL, 
	document JSON NOT NULL, 
	PRIMARY KEY (name)
);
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
INSERT INTO "experiments" VALUES(1,'be5a1934b59c476794f1675755b0249e','local','','tune','run','Completed','',1,1,'{"metadata": {"name": "tune"}, "spec": {"budget": 3, "search": {"algorithm": "grid"}, "parameters": [{"name": "size", "values": ["1", "2", "3"], "baseline": "1"}], "metrics": [{"name": "served", "type": "log", "query": "size=(\\d+)"}], "trialTemplate": {"spec": {"jobTemplate": {"spec": {"template": {"spec": {"containers": [{"name": "load", "image": "busybox:1.36", "command": ["sh", "-c", "echo size=$SIZE; [ $SIZE != 3 ]"]}]}}}}}}}, "directory": "/project"}','{"seed": 0, "confirm": 0, "context": null, "allowClusterRoles": false}','{"assignments": {"size": "2"}, "values": {"served": {"mean": 2.0, "low": null, "high": null, "runs": 1}}, "baseline": {"served": {"mean": 1.0, "low": null, "high": null, "runs": 1}}, "confirmed": false, "verdict": "unconfirmed", "summary": "Unconfirmed: these settings looked best in the search, but that may be luck."}','2026-12-25 12:44:36.190497');
CREATE TABLE journal (
	id INTEGER NOT NULL, 
	subject TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	entry JSON NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT one_entry UNIQUE (subject, "key")
);
INSERT INTO "journal" VALUES(1,'experiment local  tune','patch apps/v1 Deployment shop web','{"kind": "patch", "ref": ["apps/v1", "Deployment", "shop", "web"], "owner": "tune.0123abcd", "trial": null, "kept": false, "data": {"uid": "1", "changes": [{"path": ["spec", "replicas"], "was": 1, "now": 2}]}}');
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
	completion_time DATETIME, 
	PRIMARY KEY (experiment_id, number), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id)
);
INSERT INTO "trials" VALUES(1,1,1,NULL,'baseline','local-1','Completed','','','','{"size": "1"}','[{"name": "served", "value": 1.0, "error": null, "attemptsRemaining": 2}]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.468104Z", "lastTransitionTime": "2026-12-25T12:44:46.468104Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.499244Z", "lastTransitionTime": "2026-12-25T12:44:46.499244Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.505047Z", "lastTransitionTime": "2026-12-25T12:44:46.505047Z", "reason": "", "message": ""}, {"type": "Observed", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.540955Z", "lastTransitionTime": "2026-12-25T12:44:46.540955Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.638692Z", "lastTransitionTime": "2026-12-25T12:44:46.638692Z", "reason": "", "message": ""}, {"type": "Complete", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.541017Z", "lastTransitionTime": "2026-12-25T12:44:46.541017Z", "reason": "", "message": ""}]','[]','2026-12-25 12:44:46.405811','2026-12-25 12:44:46.638805','2026-12-25 12:44:46.524978','2026-12-25 12:44:46.532667');
INSERT INTO "trials" VALUES(1,2,1,NULL,'search','local-1','Completed','','','','{"size": "2"}','[{"name": "served", "value": 2.0, "error": null, "attemptsRemaining": 2}]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.778706Z", "lastTransitionTime": "2026-12-25T12:44:46.778706Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.792961Z", "lastTransitionTime": "2026-12-25T12:44:46.792961Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.817305Z", "lastTransitionTime": "2026-12-25T12:44:46.817305Z", "reason": "", "message": ""}, {"type": "Observed", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.856538Z", "lastTransitionTime": "2026-12-25T12:44:46.856538Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.935001Z", "lastTransitionTime": "2026-12-25T12:44:46.935001Z", "reason": "", "message": ""}, {"type": "Complete", "status": "True", "lastProbeTime": "2026-12-25T12:44:46.856601Z", "lastTransitionTime": "2026-12-25T12:44:46.856601Z", "reason": "", "message": ""}]','[]','2026-12-25 12:44:46.741681','2026-12-25 12:44:46.935134','2026-12-25 12:44:46.834621','2026-12-25 12:44:46.838914');
INSERT INTO "trials" VALUES(1,3,1,'configuration','search','local-1','Failed','JobFailed','load exited with code 1','size=3','{"size": "3"}','[]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-25T12:44:47.075962Z", "lastTransitionTime": "2026-12-25T12:44:47.075962Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-25T12:44:47.092002Z", "lastTransitionTime": "2026-12-25T12:44:47.092002Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-25T12:44:47.108095Z", "lastTransitionTime": "2026-12-25T12:44:47.108095Z", "reason": "", "message": ""}, {"type": "Observed", "status": "Unknown", "lastProbeTime": "2026-12-25T12:44:47.046525Z", "lastTransitionTime": "2026-12-25T12:44:47.046525Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "True", "lastProbeTime": "2026-12-25T12:44:47.230555Z", "lastTransitionTime": "2026-12-25T12:44:47.230555Z", "reason": "", "message": ""}, {"type": "Failed", "status": "True", "lastProbeTime": "2026-12-25T12:44:47.147682Z", "lastTransitionTime": "2026-12-25T12:44:47.147682Z", "reason": "JobFailed", "message": "load exited with code 1"}]','[]','2026-12-25 12:44:47.046101','2026-12-25 12:44:47.230923',NULL,NULL);
COMMIT;
