//! The size that training takes where the user names none.

use anyhow::Result;
use toml::Table;

use super::folder::{Definition, RunFolder};
use crate::console::note;
use crate::pipeline::{Layers, Size, leaves};

/// Settles the size of `layers`, unless one is named. Those of `runs` that exist keep their own, and pass it on to the
/// runs that go with them. Otherwise it follows from the device.
pub fn settle_size(layers: &mut Layers, runs: &[RunFolder], is_on_a_gpu: bool) -> Result<()> {
    if layers.names_a_size() {
        return Ok(());
    }
    let started = runs.iter().filter(|run| run.is_started());
    let definitions: Vec<Definition> = started.map(RunFolder::definition).collect::<Result<_>>()?;
    if !definitions.is_empty() {
        layers.default_size = nearest_size(layers, &definitions)?;
        return Ok(());
    }
    layers.default_size = Size::usual(is_on_a_gpu);
    if !is_on_a_gpu {
        note!("Taking the size cpu, since there is no GPU to train on. For the papers' own, add --pipeline paper.");
    }
    Ok(())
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
            let own = leaves(&Table::try_from(&run.method)?);
            let at_size = leaves(&Table::try_from(run.model().method(&settings))?);
            differences += own.iter().filter(|setting| !at_size.contains(setting)).count();
        }
        if differences < nearest.0 {
            nearest = (differences, size);
        }
    }
    Ok(nearest.1)
}
