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
INSERT INTO "claims" VALUES('experiment local  tune','080e6f47eca44a1bba7003ad88d6031b',2,NULL,'2026-12-25 16:04:37.226971');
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
INSERT INTO "experiments" VALUES(1,'763799e4475f4c7692be8a3a7ffa23a5','local','','tune','run','Completed','',1,3,'{"metadata": {"name": "tune"}, "spec": {"budget": 2, "search": {"algorithm": "grid"}, "parameters": [{"name": "size", "values": ["1", "2"], "baseline": "1"}], "metrics": [{"name": "served", "type": "log", "query": "size=(\\d+)"}], "placement": {"properties": {"cpu": "{{ values.size }}"}}, "trialTemplate": {"spec": {"jobTemplate": {"spec": {"template": {"spec": {"containers": [{"name": "load", "image": "busybox:1.36", "command": ["sh", "-c", "echo size=$SIZE"]}]}}}}}}}, "directory": "/"}','{"seed": 0, "confirm": 0, "context": null, "allowClusterRoles": false, "scheduler": {"name": "main", "simple": {"supported_platform_properties": {"cpu": "minimum"}, "allocation_strategy": "least_recently_used", "worker_timeout_s": 5, "client_action_timeout_s": 60, "max_action_executing_timeout_s": 0, "retain_completed_for_s": 60, "max_job_retries": 3, "unacknowledged_kill_timeout_s": 60, "worker_match_logging_interval_s": 10, "fallback_match_interval_s": 5}, "edits": [], "cache": true, "redis": null, "forwarding": null, "workers": [{"name": "box", "context": "", "namespace": "", "selector": null, "properties": {"cpu": "4"}, "max_inflight_tasks": null}]}}','{"assignments": {"size": "2"}, "values": {"served": {"mean": 2.0, "low": null, "high": null, "runs": 1}}, "baseline": {"served": {"mean": 1.0, "low": null, "high": null, "runs": 1}}, "confirmed": false, "verdict": "unconfirmed", "summary": "Unconfirmed: these settings looked best in the search, but that may be luck."}','2026-12-25 16:04:32.540507');
CREATE TABLE fingerprints (
	experiment_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	inputs TEXT NOT NULL, 
	targets TEXT NOT NULL, 
	PRIMARY KEY (experiment_id, number), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id)
);
INSERT INTO "fingerprints" VALUES(1,1,'7a353dd414fe4b9a05c45806321abfc7d58ae688d4d2d05026848a808efdf991','50a15bd9826a0b3d0bdcebc707d2854871fc27ec43d372e9168104dade302410');
INSERT INTO "fingerprints" VALUES(1,2,'d46160ee894d50dfbe42dbb6f1d8556787b6c02721db0f46e990b8fa9a77584f','50a15bd9826a0b3d0bdcebc707d2854871fc27ec43d372e9168104dade302410');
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
INSERT INTO "trials" VALUES(1,1,1,NULL,'baseline','box','Completed','','','','{"size": "1"}','[{"name": "served", "value": 1.0, "error": null, "attemptsRemaining": 2}]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.753275Z", "lastTransitionTime": "2026-12-25T16:04:36.753275Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.760808Z", "lastTransitionTime": "2026-12-25T16:04:36.760808Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.764401Z", "lastTransitionTime": "2026-12-25T16:04:36.764401Z", "reason": "", "message": ""}, {"type": "Observed", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.785632Z", "lastTransitionTime": "2026-12-25T16:04:36.785632Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.847151Z", "lastTransitionTime": "2026-12-25T16:04:36.847151Z", "reason": "", "message": ""}, {"type": "Complete", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.785683Z", "lastTransitionTime": "2026-12-25T16:04:36.785683Z", "reason": "", "message": ""}]','[]','2026-12-25 16:04:36.718860','2026-12-25 16:04:36.847229','2026-12-25 16:04:36.768888','2026-12-25 16:04:36.777108',0,'');
INSERT INTO "trials" VALUES(1,2,1,NULL,'search','box','Completed','','','','{"size": "2"}','[{"name": "served", "value": 2.0, "error": null, "attemptsRemaining": 2}]','[{"type": "SetupCreated", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.930873Z", "lastTransitionTime": "2026-12-25T16:04:36.930873Z", "reason": "", "message": ""}, {"type": "Patched", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.935005Z", "lastTransitionTime": "2026-12-25T16:04:36.935005Z", "reason": "", "message": ""}, {"type": "Stable", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.939846Z", "lastTransitionTime": "2026-12-25T16:04:36.939846Z", "reason": "", "message": ""}, {"type": "Observed", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.969527Z", "lastTransitionTime": "2026-12-25T16:04:36.969527Z", "reason": "", "message": ""}, {"type": "SetupDeleted", "status": "True", "lastProbeTime": "2026-12-25T16:04:37.015250Z", "lastTransitionTime": "2026-12-25T16:04:37.015250Z", "reason": "", "message": ""}, {"type": "Complete", "status": "True", "lastProbeTime": "2026-12-25T16:04:36.969566Z", "lastTransitionTime": "2026-12-25T16:04:36.969566Z", "reason": "", "message": ""}]','[]','2026-12-25 16:04:36.905608','2026-12-25 16:04:37.015300','2026-12-25 16:04:36.955052','2026-12-25 16:04:36.963867',0,'');
INSERT INTO "trials" VALUES(1,3,0,NULL,'search','','Completed','','reused from trial 2 of tune, round 1','','{"size": "2"}','[{"name": "served", "value": 2.0, "error": null, "attemptsRemaining": 2}]','[{"type": "Complete", "status": "True", "lastProbeTime": "2026-12-25T16:04:37.217820Z", "lastTransitionTime": "2026-12-25T16:04:37.217820Z", "reason": "", "message": ""}]','[]','2026-12-25 16:04:37.217737','2026-12-25 16:04:37.217744','2026-12-25 16:04:36.955052','2026-12-25 16:04:36.963867',1,'');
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
