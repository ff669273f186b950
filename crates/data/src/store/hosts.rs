//! What a crawl remembers about hosts between runs.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::{Store, Transaction, now};

#[derive(Clone, Copy, Debug, Default)]
pub struct RateLimit {
    pub delay: f64,
    /// The earliest time of the next request, in Unix seconds.
    pub not_before: f64,
}

impl Store {
    pub async fn rate_limits(&mut self) -> Result<HashMap<String, RateLimit>> {
        let query = sqlx::query_as("SELECT host, delay, not_before FROM paces");
        let rows: Vec<(String, f64, f64)> = query.fetch_all(&mut self.connection).await?;
        Ok(rows.into_iter().map(|(host, delay, not_before)| (host, RateLimit { delay, not_before })).collect())
    }

    pub async fn named_hosts(&mut self) -> Result<HashSet<String>> {
        let hosts = sqlx::query_scalar("SELECT host FROM named_hosts").fetch_all(&mut self.connection).await?;
        Ok(hosts.into_iter().collect())
    }

    pub async fn has_permission(&mut self, site: &str) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT count(*) FROM permissions WHERE site = ?").bind(site);
        Ok(query.fetch_one(&mut self.connection).await?)
    }
}

impl Transaction<'_> {
    pub async fn put_rate_limit(&mut self, host: &str, rate: RateLimit) -> Result<()> {
        let insert = sqlx::query("INSERT OR REPLACE INTO paces VALUES (?, ?, ?)").bind(host);
        insert.bind(rate.delay).bind(rate.not_before).execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn name_host(&mut self, host: &str) -> Result<()> {
        sqlx::query("INSERT OR IGNORE INTO named_hosts VALUES (?)").bind(host).execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn forget_host(&mut self, host: &str) -> Result<()> {
        sqlx::query("DELETE FROM named_hosts WHERE host = ?").bind(host).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Queues again what was skipped for this reason at any port of the host.
    pub async fn retry_skipped(&mut self, host: &str, reason: &str) -> Result<()> {
        let sql = "UPDATE frontier SET state = 'waiting', reason = NULL
                   WHERE state = 'skipped' AND reason = ?2 AND (host = ?1 OR instr(host, ?1 || ':') = 1)";
        sqlx::query(sql).bind(host).bind(reason).execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn declare_permission(&mut self, site: &str) -> Result<()> {
        let insert = sqlx::query("INSERT OR IGNORE INTO permissions VALUES (?, ?)").bind(site).bind(now() as i64);
        insert.execute(&mut *self.0).await?;
        Ok(())
    }
}
