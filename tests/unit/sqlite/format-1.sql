-- A ledger as the first release wrote it. Every later release must open it, so never edit this file.
PRAGMA application_id = 1129531724;
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE volumes (
  id TEXT PRIMARY KEY, name TEXT NOT NULL, changed INTEGER NOT NULL, unstaged INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE steps (
  volume_id TEXT, position INTEGER, state TEXT NOT NULL, place TEXT NOT NULL,
  staging_path TEXT NOT NULL, since INTEGER NOT NULL, uncertain INTEGER NOT NULL,
  debt TEXT NOT NULL, may_land_until INTEGER NOT NULL, undone INTEGER NOT NULL,
  hearsay INTEGER NOT NULL, PRIMARY KEY (volume_id, position)
) WITHOUT ROWID;
CREATE TABLE creations (
  name TEXT PRIMARY KEY, digest TEXT NOT NULL, volume_id TEXT NOT NULL,
  sealed_answer BLOB NOT NULL, time INTEGER NOT NULL, pending INTEGER NOT NULL, lost_at INTEGER,
  hearsay INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

INSERT INTO facts VALUES ('boot_id', 'boot-1');
INSERT INTO volumes VALUES ('vol-1', 'data', 1000000000, 0), ('vol-2', '', 2000000000, 1);
INSERT INTO steps VALUES
  ('vol-1', 0, 'attached', 'n1', '', 3000000000, 0, 'none', 0, 0, 1),
  ('vol-1', 1, 'staged', '/staged', '', 4000000000, 0, 'asked', 0, 0, 0),
  ('vol-1', 2, 'published', '/published', '/staged', 5000000000, 1, 'none', 0, 0, 0),
  ('vol-2', 0, 'attached', 'n2', '', 6000000000, 1, 'abandoned', 7000000000, 1, 0);
INSERT INTO creations VALUES
  ('data', 'digest-1', 'vol-1', X'00FF', 8000000000, 0, NULL, 1),
  ('lost', 'digest-2', '', X'', 9000000000, 1, 10000000000, 0);
INSERT INTO notes VALUES ('key', 'value');
