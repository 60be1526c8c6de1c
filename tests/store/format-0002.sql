-- A store as the second format has it. Never change this file: add one for each new format.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE claims (
	subject TEXT NOT NULL, 
	uid TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	holder JSON, 
	heartbeat_at DATETIME NOT NULL, 
	PRIMARY KEY (subject)
);
INSERT INTO "claims" VALUES('hosting https://cluster shop shop','1d72977fda6e4a3a9a4eae7974fda47e',1,NULL,'2026-12-25 14:53:47.498825');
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
INSERT INTO "hostings" VALUES('https://cluster','shop','shop','0123456789ab','sagemaker','RolloutFailed: endpoint shop-0123456789ab was rolled back','','run','Failed','shop did not roll out','test','{"apiVersion": "sagemaker.aws.amazon.com/v1", "kind": "HostingDeployment", "metadata": {"name": "shop"}, "spec": {"region": "us-east-1", "productionVariants": [{"variantName": "main", "modelName": "main", "initialInstanceCount": 1, "instanceType": "ml.m5.large"}], "models": [{"name": "main", "executionRoleArn": "arn:aws:iam::123456789012:role/test", "containers": [{"containerHostname": "main", "image": "localhost/test-model:1", "environment": [{"name": "ANSWER", "value": "broken"}]}]}]}}','[{"region": "us-east-1", "api_url": "", "endpoint": "shop-0123456789ab", "tag_keys": ["team"]}]','{"apiVersion": "sagemaker.aws.amazon.com/v1", "kind": "HostingDeployment", "metadata": {"name": "shop"}, "spec": {"region": "us-east-1", "productionVariants": [{"variantName": "main", "modelName": "main", "initialInstanceCount": 1, "instanceType": "ml.m5.large"}], "models": [{"name": "main", "executionRoleArn": "arn:aws:iam::123456789012:role/test", "containers": [{"containerHostname": "main", "image": "localhost/test-model:1", "environment": [{"name": "ANSWER", "value": "v2"}]}]}]}}','{"apiVersion": "sagemaker.aws.amazon.com/v1", "kind": "HostingDeployment", "metadata": {"name": "shop"}, "spec": {"region": "us-east-1", "productionVariants": [{"variantName": "main", "modelName": "main", "initialInstanceCount": 1, "instanceType": "ml.m5.large"}], "models": [{"name": "main", "executionRoleArn": "arn:aws:iam::123456789012:role/test", "containers": [{"containerHostname": "main", "image": "localhost/test-model:1", "environment": [{"name": "ANSWER", "value": "v1"}]}]}]}}');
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
	completion_time DATETIME, 
	PRIMARY KEY (experiment_id, number), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id)
);
COMMIT;
