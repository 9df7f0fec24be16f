-- What the tables gain after the first release. This file is edited in place until a release includes it.
set local role paddock_owner;

-- The digest of the server/sql/ that is installed. A server refuses a database whose digest is not its own.
alter table paddock.installation add column routines text;

-- The version of the protocol that a worker spoke at its last sync. If the server spoke another, protocol_mismatch says
-- so in words, and the worker is given no work.
alter table paddock.workers add column protocol integer, add column protocol_mismatch text;
