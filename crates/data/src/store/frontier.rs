//! The crawl frontier, which holds every URL that a crawl has found and its status.

use anyhow::Result;
use serde::Serialize;
use sqlx::{QueryBuilder, Row};
use url::Url;

use super::{ROWS_AT_ONCE, Store, Transaction, now};

/// These names are stored and sorted, which fetches an article's media before the next page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, sqlx::Type)]
#[sqlx(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum RequestKind {
    Media,
    /// An article, a category or a sitemap. Only the response tells which.
    Page,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, sqlx::Type)]
#[sqlx(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum State {
    Waiting,
    Done,
    Failed,
    /// Left out by a rule, such as robots.txt.
    Skipped,
}

/// A failure that, if it repeats, suggests a problem with the whole site and not with one URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(rename_all = "lowercase")]
pub enum Suspicion {
    /// There was no response, or a server error, on every retry.
    Unreachable,
    /// The response may be a block page or a new layout.
    Unreadable,
}

/// The options that apply to everything found from one seed URL.
#[derive(Clone, Debug, Default)]
pub struct Seed {
    pub id: i64,
    pub collection: Option<String>,
    pub category: Option<String>,
}

/// The headers that make a later request conditional.
#[derive(Clone, Debug, Default)]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub id: i64,
    pub url: Url,
    pub kind: RequestKind,
    /// Media belong to no seed, and have the default.
    pub seed: Seed,
    /// The number of listings between the seed and this URL.
    pub depth: u32,
    /// Whether an earlier crawl blamed this URL's failure on the site, and queued it again.
    pub was_requeued: bool,
    pub validators: Validators,
}

#[derive(Clone, Debug)]
pub struct RequestStatus {
    pub state: State,
    pub reason: Option<String>,
    pub suspicion: Option<Suspicion>,
}

/// A count of the URLs that share a host, a kind, a state and a reason.
#[derive(Clone, Debug, Serialize)]
pub struct Tally {
    pub host: String,
    pub kind: RequestKind,
    pub state: State,
    pub reason: Option<String>,
    pub count: u64,
    pub example: String,
}

/// The suspect failures in a row at one host.
#[derive(Clone, Debug)]
pub struct Streak {
    pub host: String,
    pub kind: RequestKind,
    pub suspicion: Suspicion,
    pub count: u64,
    pub reason: String,
}

/// Returns the host with any non-default port. Rate limits apply to this, for http and https together.
pub fn host_of(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

impl Store {
    pub async fn waiting_by_host(&mut self) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT host, count(*) FROM frontier WHERE state = 'waiting' GROUP BY host";
        Ok(sqlx::query_as(sql).fetch_all(&mut self.connection).await?)
    }

    pub async fn waiting(&mut self, host: &str, only_media: bool, limit: usize) -> Result<Vec<Request>> {
        let sql = "SELECT frontier.*, collection, category FROM frontier LEFT JOIN seeds ON seeds.id = seed
                   WHERE state = 'waiting' AND host = ? AND (NOT ? OR kind = 'media')
                   ORDER BY put_back, kind, frontier.id LIMIT ?";
        let query = sqlx::query(sql).bind(host).bind(only_media).bind(limit as i64);
        let request = |row: sqlx::sqlite::SqliteRow| {
            Ok(Request {
                id: row.try_get("id")?,
                url: row.try_get::<&str, _>("url")?.parse()?,
                kind: row.try_get("kind")?,
                seed: Seed {
                    id: row.try_get::<Option<i64>, _>("seed")?.unwrap_or_default(),
                    collection: row.try_get("collection")?,
                    category: row.try_get("category")?,
                },
                depth: row.try_get("depth")?,
                was_requeued: row.try_get("put_back")?,
                validators: Validators { etag: row.try_get("etag")?, last_modified: row.try_get("last_modified")? },
            })
        };
        query.fetch_all(&mut self.connection).await?.into_iter().map(request).collect()
    }

    /// Returns the largest tallies first.
    pub async fn tallies(&mut self) -> Result<Vec<Tally>> {
        let sql = "SELECT host, kind, state, reason, count(*), min(url) FROM frontier
                   GROUP BY host, kind, state, reason ORDER BY count(*) DESC, min(url)";
        let rows: Vec<(_, _, _, _, _, _)> = sqlx::query_as(sql).fetch_all(&mut self.connection).await?;
        let tally = |(host, kind, state, reason, count, example)| Tally { host, kind, state, reason, count, example };
        Ok(rows.into_iter().map(tally).collect())
    }

    pub async fn failures(&mut self) -> Result<Vec<(String, String)>> {
        let sql = "SELECT url, coalesce(reason, '') FROM frontier WHERE state = 'failed' ORDER BY url";
        Ok(sqlx::query_as(sql).fetch_all(&mut self.connection).await?)
    }
}

impl Transaction<'_> {
    /// Queues a seed URL. Returns its id, and whether it was already a seed with other options.
    pub async fn put_seed(
        &mut self,
        url: &Url,
        collection: Option<&str>,
        category: Option<&str>,
    ) -> Result<(i64, bool)> {
        let differs = "SELECT count(*) FROM seeds WHERE url = ? AND (collection IS NOT ? OR category IS NOT ?)";
        let put = "INSERT INTO seeds (url, collection, category) VALUES (?, ?, ?)
                   ON CONFLICT DO UPDATE SET collection = excluded.collection, category = excluded.category RETURNING id";
        let mut ask = async |sql: &'static str| -> sqlx::Result<i64> {
            sqlx::query_scalar(sql).bind(url.as_str()).bind(collection).bind(category).fetch_one(&mut *self.0).await
        };
        let has_changed = ask(differs).await? > 0;
        let id = ask(put).await?;
        self.queue(std::slice::from_ref(url), RequestKind::Page, Some(id), 0).await?;
        Ok((id, has_changed))
    }

    /// Returns how many of `urls` were new.
    pub async fn queue(&mut self, urls: &[Url], kind: RequestKind, seed: Option<i64>, depth: u32) -> Result<u64> {
        let mut added = 0;
        for chunk in urls.chunks(ROWS_AT_ONCE) {
            let mut insert = QueryBuilder::new("INSERT OR IGNORE INTO frontier (url, host, kind, seed, depth) ");
            insert.push_values(chunk, |mut row, url| {
                row.push_bind(url.as_str()).push_bind(host_of(url));
                row.push_bind(kind).push_bind(seed).push_bind(depth);
            });
            added += insert.build().execute(&mut *self.0).await?.rows_affected();
        }
        Ok(added)
    }

    pub async fn is_queued(&mut self, url: &Url) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT count(*) FROM frontier WHERE url = ?").bind(url.as_str());
        Ok(query.fetch_one(&mut *self.0).await?)
    }

    pub async fn set_status(&mut self, url: &Url, status: &RequestStatus) -> Result<()> {
        let update = sqlx::query("UPDATE frontier SET state = ?, reason = ?, suspect = ? WHERE url = ?");
        let update = update.bind(status.state).bind(&status.reason).bind(status.suspicion).bind(url.as_str());
        update.execute(&mut *self.0).await?;
        Ok(())
    }

    /// Notes that the content of `url` was stored just now.
    pub async fn mark_fetched(&mut self, url: &Url, validators: &Validators) -> Result<()> {
        let update = sqlx::query("UPDATE frontier SET fetched_at = ?, etag = ?, last_modified = ? WHERE url = ?");
        let update =
            update.bind(now() as i64).bind(&validators.etag).bind(&validators.last_modified).bind(url.as_str());
        update.execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn suspects(&mut self) -> Result<Vec<Streak>> {
        let sql = "SELECT host, kind, suspect, count(*), max(reason) FROM frontier WHERE suspect IS NOT NULL
                   GROUP BY host, kind, suspect";
        let rows: Vec<(_, _, _, _, _)> = sqlx::query_as(sql).fetch_all(&mut *self.0).await?;
        let streak = |(host, kind, suspicion, count, reason)| Streak { host, kind, suspicion, count, reason };
        Ok(rows.into_iter().map(streak).collect())
    }

    /// Call this when the site is seen to work. It makes the site's suspect failures final.
    pub async fn confirm_failures(&mut self, host: &str, kind: RequestKind) -> Result<()> {
        let sql = "UPDATE frontier SET suspect = NULL WHERE suspect IS NOT NULL AND host = ? AND kind = ?";
        sqlx::query(sql).bind(host).bind(kind).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Call this when the site is at fault. It queues the suspect failures again, behind everything else.
    pub async fn requeue_suspects(&mut self, host: &str) -> Result<()> {
        let sql = "UPDATE frontier SET state = 'waiting', suspect = NULL, put_back = put_back + 1
                   WHERE suspect IS NOT NULL AND host = ?";
        sqlx::query(sql).bind(host).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Queues again the URLs that failed, or were skipped without being fetched.
    pub async fn retry_failed(&mut self) -> Result<()> {
        let sql =
            "UPDATE frontier SET state = 'waiting', reason = NULL, suspect = NULL, etag = NULL, last_modified = NULL
                   WHERE state = 'failed' OR (state = 'skipped' AND fetched_at IS NULL)";
        sqlx::query(sql).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Queues again every fetched page, and the media that allow a conditional request.
    pub async fn refresh(&mut self) -> Result<()> {
        let sql = "UPDATE frontier SET state = 'waiting' WHERE state != 'failed' AND fetched_at IS NOT NULL
                   AND (kind = 'page' OR etag IS NOT NULL OR last_modified IS NOT NULL)";
        sqlx::query(sql).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Drops queued media that were never requested, so that the current pipeline can queue its own.
    pub async fn unqueue_media(&mut self) -> Result<()> {
        let sql =
            "DELETE FROM frontier WHERE state = 'waiting' AND kind = 'media' AND put_back = 0 AND fetched_at IS NULL";
        sqlx::query(sql).execute(&mut *self.0).await?;
        Ok(())
    }
}
