//! Croissant 1.0 metadata, from which `mlcroissant` reads a dataset's records.

use anyhow::Result;
use serde_json::{Value, json};

use super::manifest::{LINKS, PAIRS, STEPS};
use super::{FileEntry, Manifest};

const JSON_LINES: &str = "application/jsonlines";
const TEXT: &str = "sc:Text";
const INTEGER: &str = "sc:Integer";

/// Each of these terms maps to `cr:TERM` in the JSON-LD context.
const TERMS: &str = "citeAs column containedIn equivalentProperty extract field fileObject fileProperty fileSet format includes \
                     isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace \
                     samplingRate separator source subField transform";

/// Lists the shards, but declares no records inside them. `mlcroissant` caches an archive by its relative path, and
/// would silently return one dataset's samples for another's.
pub fn of_shards(manifest: &Manifest) -> Result<String> {
    let mut files: Vec<Value> = manifest.shards.iter().map(|shard| object(&shard.file, "application/x-tar")).collect();
    let mut records = Vec::new();
    for (name, file, format, texts, integer) in [
        ("procedures", LINKS, JSON_LINES, "id group split url", None),
        ("steps", STEPS, JSON_LINES, "key procedure split headline text", Some("position")),
        ("pairs", PAIRS, "text/csv", "split first second", Some("label")),
    ] {
        if let Some(listed) = manifest.files.iter().find(|listed| listed.path == file && manifest.stats.kept() > 0) {
            files.push(object(listed, format));
            let columns = texts.split(' ').map(|column| (column, TEXT)).chain(integer.map(|column| (column, INTEGER)));
            records.push(record_set(name, ("fileObject", file), columns));
        }
    }
    document(manifest, files, records)
}

pub fn of_parquet(manifest: &Manifest, columns: &[&str]) -> Result<String> {
    let files = json!({
        "@type": "cr:FileSet", "@id": "tables", "includes": "data/*.parquet", "encodingFormat": "application/x-parquet",
    });
    let procedures = record_set("procedures", ("fileSet", "tables"), columns.iter().map(|&column| (column, TEXT)));
    document(manifest, vec![files], vec![procedures])
}

fn object(FileEntry { path, sha256, .. }: &FileEntry, format: &str) -> Value {
    json!({"@type": "cr:FileObject", "@id": path, "contentUrl": path, "encodingFormat": format, "sha256": sha256})
}

fn record_set<'a>(name: &str, (kind, file): (&str, &str), columns: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    let field = |(column, data_type)| {
        let source = json!({kind: {"@id": file}, "extract": {"column": column}});
        json!({"@type": "cr:Field", "@id": format!("{name}/{column}"), "dataType": data_type, "source": source})
    };
    json!({"@type": "cr:RecordSet", "@id": name, "name": name, "field": columns.map(field).collect::<Value>()})
}

/// The publisher, URL and date are left for the user to add.
fn document(manifest: &Manifest, files: Vec<Value>, records: Vec<Value>) -> Result<String> {
    let mut context = json!({
        "@language": "en", "@vocab": "https://schema.org/", "sc": "https://schema.org/",
        "cr": "http://mlcommons.org/croissant/", "rai": "http://mlcommons.org/croissant/RAI/",
        "dct": "http://purl.org/dc/terms/", "conformsTo": "dct:conformsTo",
        "data": {"@id": "cr:data", "@type": "@json"}, "examples": {"@id": "cr:examples", "@type": "@json"},
        "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    });
    TERMS.split(' ').for_each(|term| context[term] = format!("cr:{term}").into());
    let Manifest { name, stats, licences, .. } = manifest;
    let description = format!("Procedures with {}, for ordering steps.", stats.describe_contents());
    let document = json!({
        "@context": context, "@type": "sc:Dataset", "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": name, "description": description, "identifier": stats.fingerprint,
        "license": licences.keys().filter(|licence| !licence.is_empty()).collect::<Vec<_>>(),
        "distribution": files, "recordSet": records,
    });
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}
