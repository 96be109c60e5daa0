//! What has been asked, in SQLite, so that no process and no crash sends a question twice.

use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::Serialize;

use crate::Error;

const VERSION: u32 = 1;
/// `requests` has codex-openclaw's columns and no others, so that both programs can use one file.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS requests (
        id TEXT PRIMARY KEY, connection TEXT NOT NULL, thread TEXT NOT NULL, fingerprint TEXT NOT NULL,
        session TEXT NOT NULL, run TEXT NOT NULL, status TEXT NOT NULL, answer TEXT);
    CREATE TABLE IF NOT EXISTS details (id TEXT PRIMARY KEY, due_at INTEGER NOT NULL, note TEXT);";
const IS_OPEN: &str = "status NOT IN ('completed', 'failed')";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It may or may not have arrived. Every request starts so, which is what an interrupted send leaves behind.
    Unknown,
    Pending,
    Completed,
    Failed,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Pending => "pending",
            Self::Completed => "completed",
            Self::Failed => "failed",
        }
    }
}

pub(crate) struct Request {
    pub id: String,
    pub target: String,
    pub thread: String,
    /// The question's hash.
    pub fingerprint: String,
    pub session: String,
    pub run: String,
    pub status: Status,
    pub answer: Option<String>,
    pub note: Option<String>,
    /// Whether its turn has had all the time that it was given.
    pub is_overdue: bool,
}

pub(crate) struct Record(Connection);

impl Record {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("requests.sqlite3");
        let private = || {
            store::private_folder(folder)?;
            // Only a new file is opened here: closing one drops the locks that SQLite holds on it in this process.
            match std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path) {
                Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
                _ => std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)),
            }
        };
        private().map_err(|error| Error::Storage(path.clone(), error))?;
        let db = Connection::open(&path)?;
        db.busy_timeout(Duration::from_secs(5))?;
        match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => db.execute_batch(&format!("BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {VERSION}; COMMIT;"))?,
            VERSION => {}
            _ => return Err(Error::Newer(path)),
        }
        Ok(Self(db))
    }

    pub(crate) fn get(&self, id: &str, target: &str) -> Result<Request, Error> {
        find(&self.0, id, target)?.ok_or(Error::NoSuchRequest)
    }

    /// Records `new`, due in `seconds`. Only the one caller that gets true may send it.
    pub(crate) fn claim(&mut self, new: &Request, seconds: u32) -> Result<bool, Error> {
        let db = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if let Some(old) = find(&db, &new.id, &new.target)? {
            let is_same = old.thread == new.thread && old.fingerprint == new.fingerprint;
            return if is_same { Ok(false) } else { Err(Error::IdTaken) };
        }
        let open = format!("SELECT id FROM requests WHERE connection = ? AND thread = ? AND {IS_OPEN}");
        if let Some(id) = db.query_row(&open, [&new.target, &new.thread], |row| row.get(0)).optional()? {
            return Err(Error::StillOpen(id));
        }
        db.execute(
            "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, NULL)",
            params![new.id, new.target, new.thread, new.fingerprint, new.session, new.run, new.status.name()],
        )?;
        db.execute("REPLACE INTO details VALUES (?, unixepoch() + ?, NULL)", params![new.id, seconds])?;
        db.commit()?;
        Ok(true)
    }

    /// Stores a request's progress, unless another caller has got further meanwhile. Returns what now stands.
    pub(crate) fn update(&mut self, request: &Request) -> Result<Request, Error> {
        let Request { id, target, run, status, answer, note, .. } = request;
        let db = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let update = format!("UPDATE requests SET run = ?, status = ?, answer = ? WHERE id = ? AND {IS_OPEN}");
        if *status != Status::Unknown && db.execute(&update, params![run, status.name(), answer, id])? > 0 {
            db.execute(
                "INSERT INTO details VALUES (?1, 0, ?2) ON CONFLICT DO UPDATE SET note = ?2",
                params![id, note],
            )?;
        }
        db.commit()?;
        self.get(id, target)
    }
}

fn find(db: &Connection, id: &str, target: &str) -> Result<Option<Request>, Error> {
    let select = "SELECT *, coalesce(due_at, 0) < unixepoch() AS is_overdue
        FROM requests LEFT JOIN details USING (id) WHERE id = ?";
    let found = db.query_row(select, [id], |row| {
        let status: String = row.get("status")?;
        let known = [Status::Pending, Status::Completed, Status::Failed];
        Ok(Request {
            id: id.to_owned(),
            target: row.get("connection")?,
            thread: row.get("thread")?,
            fingerprint: row.get("fingerprint")?,
            session: row.get("session")?,
            run: row.get("run")?,
            status: known.into_iter().find(|known| known.name() == status).unwrap_or(Status::Unknown),
            answer: row.get("answer")?,
            note: row.get("note")?,
            is_overdue: row.get("is_overdue")?,
        })
    });
    match found.optional()? {
        Some(request) if request.target != target => Err(Error::TargetChanged),
        found => Ok(found),
    }
}
