//! Chooses the collection for an imported file or folder, so that it never replaces another file's procedures.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hvo_core::console::note;
use hvo_core::procedure::{Procedure, Step};
use hvo_source::{ParsedRecord, ReadOptions, file_url, name_of};
use url::Url;

use crate::store::Store;

pub struct CollectionChooser<'a> {
    pub path: &'a Path,
    pub options: &'a ReadOptions,
    /// All the paths in this import. Their earlier procedures are about to be replaced, so they cannot conflict.
    pub renewed: &'a [PathBuf],
}

struct Conflict {
    id: String,
    origin: Url,
}

impl CollectionChooser<'_> {
    /// Returns the collection that the user `named`, or else the path's name. If another file has that name and the
    /// same ids, parent folders are added, as in feb/steps.
    pub async fn collection(&self, store: &mut Store, named: Option<&str>) -> Result<String> {
        if let Some(collection) = named {
            if let Some(Conflict { id, origin }) = self.conflict_in(store, collection, self.renewed).await? {
                bail!(
                    "{} has the id {id:?}, which the collection {collection} has from {}. Name another --collection, or \
                     take that one out first with `hvo remove`",
                    self.path.display(),
                    shown(&origin)
                );
            }
            return Ok(collection.to_owned());
        }
        let earlier = store.collections_of(&file_url(self.path)?).await?;
        let names = self.names();
        let first = names.iter().position(|name| earlier.contains(name)).unwrap_or(0);
        let mut first_conflict = None;
        for name in &names[first..] {
            match self.conflict_in(store, name, &[self.path.to_owned()]).await? {
                Some(conflict) => drop(first_conflict.get_or_insert(conflict)),
                None => {
                    if let Some(Conflict { origin, .. }) = first_conflict {
                        note!(
                            "{} goes into the collection {name}, since {} has its name and ids.",
                            self.path.display(),
                            shown(&origin)
                        );
                    }
                    return Ok(name.clone());
                }
            }
        }
        bail!("other files have the name and the ids of {}; give it a --collection", self.path.display())
    }

    /// Lists candidate names: the path's own, then with more and more of its parent folders.
    fn names(&self) -> Vec<String> {
        let absolute = self.path.canonicalize().unwrap_or_default();
        let mut names = vec![name_of(self.path)];
        for folder in absolute.ancestors().skip(1).filter_map(Path::file_name) {
            names.push(format!("{}/{}", folder.display(), names[names.len() - 1]));
        }
        names
    }

    /// The path is read only if the collection holds procedures from other files.
    async fn conflict_in(&self, store: &mut Store, collection: &str, renewed: &[PathBuf]) -> Result<Option<Conflict>> {
        // A pipe cannot be read twice.
        let is_on_disk = self.path.is_file() || self.path.is_dir();
        if !(is_on_disk && store.has_others_than(&file_url(self.path)?, collection).await?) {
            return Ok(None);
        }
        let renewed: Vec<PathBuf> = renewed.iter().flat_map(|path| path.canonicalize()).collect();
        for new in self.procedures()? {
            let Some((origin, old)) = store.procedure(collection, &new.id).await? else { continue };
            let file = origin.to_file_path().ok().filter(|_| origin.scheme() == "file");
            let is_renewed = file.as_ref().is_some_and(|file| renewed.iter().any(|path| file.starts_with(path)));
            let has_moved = file.is_some_and(|file| !file.exists()) && share_a_step(&old, &new);
            if !(is_renewed || has_moved || old == new) {
                return Ok(Some(Conflict { id: new.id, origin }));
            }
        }
        Ok(None)
    }

    /// Errors are ignored here, because the import itself reports them.
    fn procedures(&self) -> Result<Vec<Procedure>> {
        let options = ReadOptions { root: self.path.is_dir().then(|| self.path.to_owned()), ..self.options.clone() };
        let mut procedures = Vec::new();
        for unit in hvo_source::units_of(self.path, &options)?.units {
            let mut keep = |reading: ParsedRecord| {
                procedures.extend(reading.procedure);
                Ok(())
            };
            hvo_source::read(&unit.path, &options, &mut keep).ok();
        }
        Ok(procedures)
    }
}

fn share_a_step(one: &Procedure, other: &Procedure) -> bool {
    let is_shared =
        |step: &Step| other.steps.iter().any(|own| (&own.headline, &own.text) == (&step.headline, &step.text));
    one.steps.iter().filter(|step| step.has_text()).any(is_shared)
}

fn shown(origin: &Url) -> String {
    origin
        .to_file_path()
        .ok()
        .filter(|_| origin.scheme() == "file")
        .map_or(origin.to_string(), |file| file.display().to_string())
}
