-- A worker's ledger as release 6be24f3 wrote it in a real swarm. Never edit this file.
PRAGMA application_id = 1129531724;
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE creations (
  name TEXT PRIMARY KEY, digest TEXT NOT NULL, volume_id TEXT NOT NULL,
  sealed_answer BLOB NOT NULL, time INTEGER NOT NULL, pending INTEGER NOT NULL, lost_at INTEGER,
  hearsay INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "facts" VALUES('boot_id','edb2ff0c-3df5-4255-88a8-d22da27341c3');
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "notes" VALUES('swarm/mounted-attach/vol-1','1798791061822305');
INSERT INTO "notes" VALUES('swarm/mounted-attach/vol-2','1798791062810986');
INSERT INTO "notes" VALUES('swarm/old-capabilities/','');
CREATE TABLE steps (
  volume_id TEXT, position INTEGER, state TEXT NOT NULL, place TEXT NOT NULL,
  staging_path TEXT NOT NULL, since INTEGER NOT NULL, uncertain INTEGER NOT NULL,
  debt TEXT NOT NULL, may_land_until INTEGER NOT NULL, undone INTEGER NOT NULL,
  hearsay INTEGER NOT NULL, PRIMARY KEY (volume_id, position)
) WITHOUT ROWID;
INSERT INTO "steps" VALUES('vol-1',0,'staged','/data/staged/lwb4xlw6hejnphzljumyem5zt','',1798791061939966002,0,'none',0,0,0);
INSERT INTO "steps" VALUES('vol-1',1,'published','/data/published/.lwb4xlw6hejnphzljumyem5zt/lwb4xlw6hejnphzljumyem5zt','/data/staged/lwb4xlw6hejnphzljumyem5zt',1798791061970384394,0,'none',0,0,0);
INSERT INTO "steps" VALUES('vol-2',0,'staged','/data/staged/r3davrplk8y825kr1qarw9hcf','',1798791062932209488,0,'none',0,0,0);
INSERT INTO "steps" VALUES('vol-2',1,'published','/data/published/.r3davrplk8y825kr1qarw9hcf/r3davrplk8y825kr1qarw9hcf','/data/staged/r3davrplk8y825kr1qarw9hcf',1798791062948578520,0,'none',0,0,0);
CREATE TABLE volumes (
  id TEXT PRIMARY KEY, name TEXT NOT NULL, changed INTEGER NOT NULL, unstaged INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "volumes" VALUES('vol-1','',1798791061984081934,0);
INSERT INTO "volumes" VALUES('vol-2','',1798791062964608711,0);
COMMIT;
