//! Procedures, their media, and the records that were rejected.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use hvo_core::procedure::Procedure;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use serde::Serialize;
use sqlx::QueryBuilder;
use url::Url;

use super::{ROWS_AT_ONCE, Store, Transaction};

/// The number of rows read at a time. Short reads let a crawl keep writing during a build.
const PAGE_ROWS: i64 = 512;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Totals {
    pub procedures: u64,
    /// This counts failed URLs and rejected imported records.
    pub failed: u64,
}

pub struct StoredProcedure {
    pub collection: String,
    pub procedure: Procedure,
}

#[derive(Clone, Copy, Debug)]
pub struct MediaRow {
    pub digest: Digest,
    pub is_blob: bool,
}

impl MediaRow {
    pub fn path(self, url: &Url, workspace: &Workspace) -> Option<PathBuf> {
        if self.is_blob { Some(self.digest.path_in(&workspace.blobs)) } else { url.to_file_path().ok() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct RejectedRecord {
    pub origin: String,
    pub place: String,
    pub cause: String,
}

pub fn checksum(bytes: &[u8]) -> i64 {
    Digest::of(bytes).prefix() as i64
}

fn media_of(rows: Vec<(String, String, bool)>) -> Result<HashMap<Url, MediaRow>> {
    rows.into_iter()
        .map(|(url, hash, is_blob)| Ok((url.parse()?, MediaRow { digest: hash.parse()?, is_blob })))
        .collect()
}

impl Store {
    pub async fn totals(&mut self) -> Result<Totals> {
        let sql = "SELECT (SELECT count(*) FROM procedures),
                          (SELECT count(*) FROM frontier WHERE state = 'failed') + (SELECT count(*) FROM rejected_records)";
        let (procedures, failed) = sqlx::query_as(sql).fetch_one(&mut self.connection).await?;
        Ok(Totals { procedures, failed })
    }

    pub async fn collections(&mut self) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT collection, count(*) FROM procedures GROUP BY collection ORDER BY collection";
        Ok(sqlx::query_as(sql).fetch_all(&mut self.connection).await?)
    }

    /// Returns the procedures after `cursor`, which starts as `None`, by collection and id. It is empty at the end.
    pub async fn next_procedures(&mut self, cursor: &mut Option<(String, String)>) -> Result<Vec<StoredProcedure>> {
        let sql =
            "SELECT collection, id, CAST(record AS BLOB), checksum FROM procedures WHERE (collection, id) > (?, ?)
                   ORDER BY collection, id LIMIT ?";
        let (collection, id) = cursor.clone().unwrap_or_default();
        let query = sqlx::query_as(sql).bind(collection).bind(id).bind(PAGE_ROWS);
        let rows: Vec<(String, String, Vec<u8>, i64)> = query.fetch_all(&mut self.connection).await?;
        if let Some((collection, id, ..)) = rows.last() {
            *cursor = Some((collection.clone(), id.clone()));
        }
        let parse = |(collection, id, record, stored): (String, String, Vec<u8>, i64)| {
            let procedure = serde_json::from_slice(&record).ok().filter(|_| checksum(&record) == stored);
            let damaged = || format!("the store's record of {id} is damaged; `hvo verify` says how to mend it");
            Ok(StoredProcedure { procedure: procedure.with_context(damaged)?, collection })
        };
        rows.into_iter().map(parse).collect()
    }

    pub async fn for_each_procedure(&mut self, mut each: impl FnMut(StoredProcedure)) -> Result<()> {
        let mut cursor = None;
        while let Some(batch) = Some(self.next_procedures(&mut cursor).await?).filter(|batch| !batch.is_empty()) {
            batch.into_iter().for_each(&mut each);
        }
        Ok(())
    }

    pub async fn imported_files(&mut self) -> Result<Vec<Url>> {
        let sql = "SELECT DISTINCT origin FROM procedures WHERE origin LIKE 'file:%'";
        let origins: Vec<String> = sqlx::query_scalar(sql).fetch_all(&mut self.connection).await?;
        Ok(origins.iter().map(|origin| origin.parse()).collect::<Result<_, _>>()?)
    }

    /// The collections that hold procedures from `origin`, or from below it.
    pub async fn collections_of(&mut self, origin: &Url) -> Result<Vec<String>> {
        // "0" is the character after "/", so the range matches every URL below the origin.
        let sql = "SELECT DISTINCT collection FROM procedures WHERE origin = ?1 OR (origin > ?1 || '/' AND origin < ?1 || '0')";
        Ok(sqlx::query_scalar(sql).bind(origin.as_str()).fetch_all(&mut self.connection).await?)
    }

    /// Whether the collection holds procedures that are neither from `origin` nor from below it.
    pub async fn has_others_than(&mut self, origin: &Url, collection: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM procedures
                   WHERE collection = ?2 AND origin != ?1 AND NOT (origin > ?1 || '/' AND origin < ?1 || '0'))";
        Ok(sqlx::query_scalar(sql).bind(origin.as_str()).bind(collection).fetch_one(&mut self.connection).await?)
    }

    /// Returns a procedure and its origin, or `None` if it is missing or damaged.
    pub async fn procedure(&mut self, collection: &str, id: &str) -> Result<Option<(Url, Procedure)>> {
        let sql = "SELECT origin, CAST(record AS BLOB) FROM procedures WHERE collection = ? AND id = ?";
        let row: Option<(String, Vec<u8>)> =
            sqlx::query_as(sql).bind(collection).bind(id).fetch_optional(&mut self.connection).await?;
        Ok(row.and_then(|(origin, record)| origin.parse().ok().zip(serde_json::from_slice(&record).ok())))
    }

    /// Looks up those of `urls` that have been fetched or imported.
    pub async fn media(&mut self, urls: &[&Url]) -> Result<HashMap<Url, MediaRow>> {
        let sql = "SELECT url, sha256, is_blob FROM media WHERE url IN (SELECT value FROM json_each(?))";
        let query = sqlx::query_as(sql).bind(serde_json::to_string(urls)?);
        media_of(query.fetch_all(&mut self.connection).await?)
    }

    pub async fn all_media(&mut self) -> Result<HashMap<Url, MediaRow>> {
        media_of(sqlx::query_as("SELECT url, sha256, is_blob FROM media").fetch_all(&mut self.connection).await?)
    }

    /// Returns a hash that changes whenever a procedure or a media file does.
    pub async fn digest(&mut self) -> Result<Digest> {
        let sql = "SELECT collection, checksum FROM procedures UNION ALL SELECT '', checksum FROM media ORDER BY 1, 2";
        let rows: Vec<(String, i64)> = sqlx::query_as(sql).fetch_all(&mut self.connection).await?;
        Ok(Digest::of_json(&rows))
    }

    pub async fn rejected_records(&mut self) -> Result<Vec<RejectedRecord>> {
        let sql = "SELECT origin, place, cause FROM rejected_records ORDER BY origin, rowid";
        let rows: Vec<(String, String, String)> = sqlx::query_as(sql).fetch_all(&mut self.connection).await?;
        Ok(rows.into_iter().map(|(origin, place, cause)| RejectedRecord { origin, place, cause }).collect())
    }
}

impl Transaction<'_> {
    /// Removes all that came from `origin`, from one collection or from all. Returns the number of procedures removed.
    pub async fn forget(&mut self, origin: &Url, collection: Option<&str>) -> Result<u64> {
        let mut removed = 0;
        for sql in [
            "DELETE FROM rejected_records WHERE origin = ?1 AND (?2 IS NULL OR collection = ?2)",
            "DELETE FROM procedures WHERE origin = ?1 AND (?2 IS NULL OR collection = ?2)",
        ] {
            removed =
                sqlx::query(sql).bind(origin.as_str()).bind(collection).execute(&mut *self.0).await?.rows_affected();
        }
        Ok(removed)
    }

    /// Removes a collection's rejected records and procedures, and returns the number of each.
    pub async fn forget_collection(&mut self, collection: &str) -> Result<(u64, u64)> {
        let mut delete = async |sql: &'static str| {
            anyhow::Ok(sqlx::query(sql).bind(collection).execute(&mut *self.0).await?.rows_affected())
        };
        let rejected = delete("DELETE FROM rejected_records WHERE collection = ?").await?;
        Ok((rejected, delete("DELETE FROM procedures WHERE collection = ?").await?))
    }

    /// Returns the local media that the procedures from `origin` refer to, and that have a copy in blobs/.
    pub async fn copies_named_by(&mut self, origin: &Url, collection: &str) -> Result<HashMap<Url, MediaRow>> {
        // A damaged record is skipped and causes no error, because importing its file again is the way to repair it.
        let sql = "SELECT url, sha256, is_blob FROM procedures INDEXED BY procedures_by_origin
                   CROSS JOIN json_tree(iif(json_valid(record), record, 'null')) AS field
                   CROSS JOIN media ON url = field.atom
                   WHERE origin = ? AND collection = ? AND field.key IN ('image', 'video')
                     AND is_blob AND url LIKE 'file:%'";
        let rows = sqlx::query_as(sql).bind(origin.as_str()).bind(collection).fetch_all(&mut *self.0).await?;
        Ok(media_of(rows).unwrap_or_default())
    }

    /// Whether blobs/ has a copy for this URL with different content.
    pub async fn has_another_copy(&mut self, url: &Url, digest: Digest) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT count(*) FROM media WHERE url = ? AND is_blob AND sha256 != ?");
        Ok(query.bind(url.as_str()).bind(digest.to_string()).fetch_one(&mut *self.0).await?)
    }

    /// Lists the files below `folder` from which the collection has procedures or rejected records.
    pub async fn origins_below(&mut self, collection: &str, folder: &Url) -> Result<Vec<Url>> {
        // "0" is the character after "/", so the range matches every URL below the folder.
        let sql = "SELECT origin FROM procedures WHERE collection = ?1 AND origin > ?2 || '/' AND origin < ?2 || '0'
                   UNION SELECT origin FROM rejected_records WHERE collection = ?1 AND origin > ?2 || '/' AND origin < ?2 || '0'";
        let origins: Vec<String> =
            sqlx::query_scalar(sql).bind(collection).bind(folder.as_str()).fetch_all(&mut *self.0).await?;
        Ok(origins.iter().map(|origin| origin.parse()).collect::<Result<_, _>>()?)
    }

    /// Replaces any procedures of the collection that have the same ids.
    pub async fn put_procedures(&mut self, collection: &str, origin: &Url, procedures: &[Procedure]) -> Result<()> {
        for chunk in procedures.chunks(ROWS_AT_ONCE) {
            let records: Vec<String> = chunk.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
            let mut insert =
                QueryBuilder::new("INSERT OR REPLACE INTO procedures (collection, id, origin, checksum, record) ");
            insert.push_values(chunk.iter().zip(records), |mut row, (procedure, record)| {
                row.push_bind(collection).push_bind(&procedure.id).push_bind(origin.as_str());
                row.push_bind(checksum(record.as_bytes())).push_bind(record);
            });
            insert.build().execute(&mut *self.0).await?;
        }
        Ok(())
    }

    pub async fn count_stored(&mut self, collection: &str, procedures: &[Procedure]) -> Result<u64> {
        let sql = "SELECT count(*) FROM procedures WHERE collection = ? AND id IN (SELECT value FROM json_each(?))";
        let ids: Vec<&str> = procedures.iter().map(|procedure| &*procedure.id).collect();
        Ok(sqlx::query_scalar(sql).bind(collection).bind(serde_json::to_string(&ids)?).fetch_one(&mut *self.0).await?)
    }

    /// Records that a whole file was unreadable, and keeps its earlier procedures and rejections.
    pub async fn put_unreadable(&mut self, collection: &str, origin: &Url, cause: &str) -> Result<()> {
        const PLACE: &str = "the whole file";
        let earlier = sqlx::query("DELETE FROM rejected_records WHERE collection = ? AND origin = ? AND place = ?");
        earlier.bind(collection).bind(origin.as_str()).bind(PLACE).execute(&mut *self.0).await?;
        self.put_rejected(collection, origin, PLACE, cause).await
    }

    pub async fn put_rejected(&mut self, collection: &str, origin: &Url, place: &str, cause: &str) -> Result<()> {
        let insert = sqlx::query("INSERT INTO rejected_records VALUES (?, ?, ?, ?)");
        insert.bind(collection).bind(origin.as_str()).bind(place).bind(cause).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Removes a media URL from both the media table and the frontier.
    pub async fn forget_media(&mut self, url: &Url) -> Result<()> {
        for sql in ["DELETE FROM media WHERE url = ?", "DELETE FROM frontier WHERE url = ? AND kind = 'media'"] {
            sqlx::query(sql).bind(url.as_str()).execute(&mut *self.0).await?;
        }
        Ok(())
    }

    /// An existing copy in blobs/ stays in use for as long as the file's content is the same.
    pub async fn put_media(&mut self, url: &Url, media: MediaRow) -> Result<()> {
        let sql = "INSERT INTO media VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
                   SET is_blob = excluded.is_blob OR (is_blob AND sha256 = excluded.sha256),
                       sha256 = excluded.sha256, checksum = excluded.checksum";
        let insert = sqlx::query(sql).bind(url.as_str()).bind(media.digest.to_string()).bind(media.is_blob);
        insert.bind(checksum(format!("{url}{}", media.digest).as_bytes())).execute(&mut *self.0).await?;
        Ok(())
    }
}
