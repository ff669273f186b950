//! The SQLite store and its blobs. All of hvo's SQL is in this folder.

mod blobs;
mod check;
mod frontier;
mod hosts;
mod pages;
mod procedures;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::files::{Lock, ensure_format};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{Connection, Sqlite, SqliteConnection};

pub(crate) use self::blobs::Blobs;
pub use self::frontier::{Request, RequestKind, State, Tally};
pub(crate) use self::frontier::{RequestStatus, Seed, Streak, Suspicion, Validators, host_of};
pub use self::hosts::RateLimit;
pub(crate) use self::pages::{StoredPage, compress_page};
pub use self::procedures::{MediaRow, RejectedRecord, StoredProcedure, Totals};

/// The format version is the number of the last migration.
static MIGRATIONS: sqlx::migrate::Migrator = sqlx::migrate!();

/// This is long enough for a reader to outwait the transaction of a large import.
const BUSY_TIMEOUT: Duration = Duration::from_secs(600);

/// The number of rows in one statement, which stays far below SQLite's limit on bound values.
const ROWS_AT_ONCE: usize = 256;

pub struct Store {
    connection: SqliteConnection,
    _writer: Option<Lock>,
}

/// A transaction rolls back when it is dropped without a commit.
pub struct Transaction<'a>(sqlx::Transaction<'a, Sqlite>);

impl Store {
    /// Creates the store if need be, and keeps other writers out until dropped.
    pub async fn write(workspace: &Workspace) -> Result<Self> {
        let what = format!("the store in {}", workspace.root.display());
        let lock = Lock::take(&workspace.root.join("store.lock"), &what)?;
        let path = Self::path(workspace);
        let (mut connection, _) = connect(&path).await?;
        MIGRATIONS.run(&mut connection).await.with_context(|| format!("cannot upgrade {}", path.display()))?;
        Ok(Self { connection, _writer: Some(lock) })
    }

    /// Opens the store without the write lock, so it works while another process writes.
    pub async fn read(workspace: &Workspace) -> Result<Self> {
        let path = Self::path(workspace);
        ensure!(
            path.exists(),
            "there is no store in {}: start with `hvo crawl` or `hvo import`",
            workspace.root.display()
        );
        let (connection, format) = connect(&path).await?;
        if format < newest_format() {
            return Ok(Self { _writer: None, ..Self::write(workspace).await? });
        }
        Ok(Self { connection, _writer: None })
    }

    pub fn path(workspace: &Workspace) -> PathBuf {
        workspace.root.join("store.sqlite")
    }

    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        // A deferred transaction that reads first can fail at once, without waiting, when it starts to write.
        Ok(Transaction(self.connection.begin_with("BEGIN IMMEDIATE").await?))
    }
}

impl Transaction<'_> {
    /// Starts a nested transaction, which can be rolled back by itself.
    pub async fn savepoint(&mut self) -> Result<Transaction<'_>> {
        Ok(Transaction(self.0.begin().await?))
    }

    pub async fn rollback(self) -> Result<()> {
        Ok(self.0.rollback().await?)
    }

    pub async fn commit(self) -> Result<()> {
        self.0.commit().await.context("cannot write to the store")
    }
}

fn newest_format() -> u32 {
    MIGRATIONS.iter().map(|migration| migration.version as u32).max().unwrap_or(0)
}

async fn connect(path: &Path) -> Result<(SqliteConnection, u32)> {
    let open = async {
        // WAL needs shared memory, which NFS lacks.
        let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
        let options = options.journal_mode(SqliteJournalMode::Truncate).busy_timeout(BUSY_TIMEOUT);
        let mut connection = SqliteConnection::connect_with(&options).await?;
        let has_log = "SELECT count(*) FROM sqlite_schema WHERE name = '_sqlx_migrations'";
        let format = if sqlx::query_scalar(has_log).fetch_one(&mut connection).await? {
            sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations").fetch_one(&mut connection).await?
        } else {
            None
        };
        anyhow::Ok((connection, format.unwrap_or(0)))
    };
    let (connection, format) = open.await.with_context(|| format!("cannot open {}", path.display()))?;
    ensure_format(path, format, newest_format())?;
    Ok((connection, format))
}

/// Returns the time in Unix seconds.
pub fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Runs asynchronous work on the store to completion, on a new runtime.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()?.block_on(work)
}
