//! The size that training takes where the user names none.

use anyhow::Result;

use super::definition::Definition;
use super::folder::RunFolder;
use crate::console::note;
use crate::settings::Layers;
use hvo_model::settings::Size;
use hvo_model::settings::table::leaves;

/// The size that counts for `layers`. Unless they name one, those of `runs` that exist keep their own, and pass it on to
/// the runs that go with them. Otherwise it follows from the device.
pub fn size_for(layers: &Layers, runs: &[RunFolder], is_on_a_gpu: bool) -> Result<Size> {
    if layers.names_a_size() {
        return Ok(layers.size());
    }
    let started = runs.iter().filter(|run| run.is_started());
    let definitions: Vec<Definition> = started.map(RunFolder::definition).collect::<Result<_>>()?;
    if !definitions.is_empty() {
        return nearest_size(layers, &definitions);
    }
    if !is_on_a_gpu {
        note!("Taking the size cpu, since there is no GPU to train on. For the papers' own, add --pipeline paper.");
    }
    Ok(Size::usual(is_on_a_gpu))
}

/// A run holds its settings and not the name of their size, so this is the size that leaves fewest of them different.
fn nearest_size(layers: &Layers, runs: &[Definition]) -> Result<Size> {
    let mut nearest = (usize::MAX, Size::Paper);
    for size in Size::ALL {
        let mut layers = layers.clone();
        layers.default_size = size;
        let settings = layers.resolve()?;
        let mut differences = 0;
        for run in runs {
            let own = leaves(run.method.table());
            let at_size = leaves(run.model().method(&settings).table());
            differences += own.iter().filter(|setting| !at_size.contains(setting)).count();
        }
        if differences < nearest.0 {
            nearest = (differences, size);
        }
    }
    Ok(nearest.1)
}
