//! The store's integrity checks, for `hvo verify`.

use anyhow::Result;
use url::Url;

use super::procedures::checksum;
use super::{MediaRow, Store, Transaction};

impl Store {
    /// What SQLite finds wrong with its own pages and indexes.
    pub async fn structural_faults(&mut self) -> Result<Vec<String>> {
        let lines: Vec<String> =
            sqlx::query_scalar("PRAGMA integrity_check(10)").fetch_all(&mut self.connection).await?;
        Ok(lines.into_iter().filter(|line| line != "ok").collect())
    }

    /// The id and origin of each procedure whose checksum fails.
    pub async fn damaged_procedures(&mut self) -> Result<Vec<(String, String)>> {
        // The columns are read as bytes, since damaged text may not be UTF-8.
        type Row = (i64, Vec<u8>, Vec<u8>, Vec<u8>, i64);
        let sql = "SELECT rowid, CAST(id AS BLOB), CAST(origin AS BLOB), CAST(record AS BLOB), checksum FROM procedures
                   WHERE rowid > ? ORDER BY rowid LIMIT 512";
        let mut damaged = Vec::new();
        let mut cursor = 0;
        loop {
            let rows: Vec<Row> = sqlx::query_as(sql).bind(cursor).fetch_all(&mut self.connection).await?;
            let Some(&(last, ..)) = rows.last() else { return Ok(damaged) };
            let wrong = rows.iter().filter(|(.., record, stored)| checksum(record) != *stored);
            damaged.extend(wrong.map(|(_, id, origin, ..)| {
                (String::from_utf8_lossy(id).into(), String::from_utf8_lossy(origin).into())
            }));
            cursor = last;
        }
    }

    /// Returns the media after `cursor`, which starts empty. A row is `None` if its checksum fails.
    pub async fn next_media(&mut self, cursor: &mut String) -> Result<Vec<(String, Option<MediaRow>)>> {
        let sql = "SELECT url, CAST(sha256 AS BLOB), is_blob, checksum FROM media WHERE url > ? ORDER BY url LIMIT 512";
        let rows: Vec<(String, Vec<u8>, bool, i64)> =
            sqlx::query_as(sql).bind(&*cursor).fetch_all(&mut self.connection).await?;
        let row = |(url, hash, is_blob, stored): (String, Vec<u8>, bool, i64)| {
            cursor.clone_from(&url);
            let is_whole = checksum(&[url.as_bytes(), &hash].concat()) == stored;
            let digest = str::from_utf8(&hash).ok().and_then(|hash| hash.parse().ok()).filter(|_| is_whole);
            (url, digest.map(|digest| MediaRow { digest, is_blob }))
        };
        Ok(rows.into_iter().map(row).collect())
    }
}

impl Transaction<'_> {
    /// Forgets the stored copy of a page or a medium, so that a crawl fetches it again.
    pub async fn fetch_again(&mut self, url: &Url) -> Result<()> {
        for sql in [
            "DELETE FROM media WHERE url = ?",
            "DELETE FROM pages WHERE url = ?",
            "UPDATE frontier SET state = 'waiting', etag = NULL, last_modified = NULL WHERE url = ?",
        ] {
            sqlx::query(sql).bind(url.as_str()).execute(&mut *self.0).await?;
        }
        Ok(())
    }
}
