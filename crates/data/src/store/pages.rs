//! Fetched pages, kept so that a better parser can read them again without the network.

use anyhow::{Context, Result};
use url::Url;

use super::{Seed, Store, Transaction, now};

pub struct StoredPage {
    pub url: Url,
    pub seed: Seed,
    pub depth: u32,
    pub is_waiting: bool,
    compressed: Vec<u8>,
}

/// Compresses with a checksum. Level 1 shrinks pages to about a fifth, in less time than they take to parse.
pub fn compress_page(body: &[u8]) -> Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.include_checksum(true)?;
    Ok(compressor.compress(body)?)
}

impl StoredPage {
    pub fn body(&self) -> Result<Vec<u8>> {
        let damaged = || format!("the stored copy of {} is damaged; `hvo verify` says how to mend it", self.url);
        zstd::decode_all(&self.compressed[..]).with_context(damaged)
    }
}

impl Store {
    /// Returns the pages after `cursor`, which starts at 0, for the given seeds or for all. It is empty at the end.
    pub async fn next_pages(&mut self, cursor: &mut i64, seeds: Option<&[i64]>) -> Result<Vec<StoredPage>> {
        let sql = "SELECT pages.rowid, url, seed, collection, category, depth, state = 'waiting', body
                   FROM pages JOIN frontier USING (url) JOIN (SELECT id, collection, category FROM seeds) s ON s.id = seed
                   WHERE pages.rowid > ?1 AND (?2 IS NULL OR seed IN (SELECT value FROM json_each(?2)))
                   ORDER BY pages.rowid LIMIT 64";
        let query = sqlx::query_as(sql).bind(*cursor).bind(seeds.map(serde_json::to_string).transpose()?);
        let rows: Vec<(i64, String, _, _, _, _, _, _)> = query.fetch_all(&mut self.connection).await?;
        let page =
            |(row, url, id, collection, category, depth, is_waiting, compressed): (i64, String, _, _, _, _, _, _)| {
                *cursor = row;
                Ok(StoredPage {
                    url: url.parse()?,
                    seed: Seed { id, collection, category },
                    depth,
                    is_waiting,
                    compressed,
                })
            };
        rows.into_iter().map(page).collect()
    }

    pub async fn page_count(&mut self) -> Result<u64> {
        Ok(sqlx::query_scalar("SELECT count(*) FROM pages").fetch_one(&mut self.connection).await?)
    }
}

impl Transaction<'_> {
    pub async fn has_page(&mut self, url: &Url) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT count(*) FROM pages WHERE url = ?").bind(url.as_str());
        Ok(query.fetch_one(&mut *self.0).await?)
    }

    pub async fn put_page(&mut self, url: &Url, revision: Option<i64>, compressed: &[u8]) -> Result<()> {
        let insert = sqlx::query("INSERT OR REPLACE INTO pages VALUES (?, ?, ?, ?)").bind(url.as_str());
        insert.bind(now() as i64).bind(revision).bind(compressed).execute(&mut *self.0).await?;
        Ok(())
    }
}
